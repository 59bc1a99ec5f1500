// The common statements of a proof, in Chinese. The log keeps the gate's English, and a statement
// of any other form is shown as it was recorded.

import { language } from "./i18n.js";

const CHINESE = [
  [/^precondition (.+) holds$/, "前置条件 $1 成立"],
  [/^(ask_if|forbid_if) (.+) does not apply$/, "$1 条件 $2 未触发"],
  [/^(ask_if) (.+) is answered by the approval$/, "$1 条件 $2 已获批准"],
  [/^budget (.+) has room$/, "预算 $1 尚有余额"],
  [/^the entry (".+") allows the call$/, "条目 $1 允许该调用"],
  [/^the entry (".+") denies the call$/, "条目 $1 拒绝该调用"],
  [/^the entry (".+") asks for approval of the call$/, "条目 $1 要求审批该调用"],
  [/^the arguments keep the (\w+) constraint$/, "参数符合 $1 约束"],
  [/^no verified claim or rule gives (.+)$/, "没有已验证的声明或规则给出 $1"],
  [/^(\S+) of (\S+) is spent for (\[.+\]) since (\S+)$/, "自 $4 起，$3 已使用预算 $2 中的 $1"],
  [/^(\S+) of (\S+) is spent for (\[.+\])$/, "$3 已使用预算 $2 中的 $1"],
  [/^(\S+) of (\S+) is spent since (\S+)$/, "自 $3 起，预算 $2 已使用 $1"],
  [/^(\S+) of (\S+) is spent$/, "预算 $2 已使用 $1"],
  [
    /^(.+\)) lists (\d+) earlier calls?((?:: \w+ at \S+(?: \w+ at \S+)*)?)$/,
    "$1 此前有 $2 次调用$3",
  ],
  [/^(.+) fits the policy's budget (\S+) is true$/, "$1 未超出预算 $2"],
  [/^(.+) fits the policy's budget (\S+) is false$/, "$1 超出预算 $2"],
  [/^(.+) stands in the goal$/, "$1 出现在目标中"],
  [/^(.+) is not in the goal$/, "$1 不在目标中"],
  [/^(.+) is verified$/, "$1 已验证"],
  [/^(.+) is true$/, "$1 为真"],
  [/^(.+) is false$/, "$1 为假"],
  [/^(.+) is unknown$/, "$1 未知"],
];

export function translated(statement) {
  const found = language !== "en" && CHINESE.find(([form]) => form.test(statement));
  return found ? statement.replace(...found) : statement;
}
