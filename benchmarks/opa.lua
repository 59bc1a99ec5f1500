-- For wrk: posts each line of one file once, and writes each answer as a line of another.

local requests, sent, answers = {}, 0, nil

function init(args)
  wrk.headers["Authorization"] = "Bearer " .. args[3]
  wrk.headers["Content-Type"] = "application/json"
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, nil, body)
  end
  answers = assert(io.open(args[2], "w"))
end

function request()
  sent = sent + 1
  return assert(requests[sent], "the calls have run out")
end

function response(status, headers, body)
  answers:write(body, "\n")
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, failed, summary.duration, latency:percentile(50), latency:percentile(99))
end
