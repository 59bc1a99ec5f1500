version: bereavement-1

evidence_routes:
  booking: &bookings {type: http, endpoint: "https://evidence.example/", timeout_seconds: 10}
  certificate_checked: *bookings

define:
  trip: booking(args.booking)
  refunded: sum(c.args.amount for c in started.refund(booking=args.booking))

agents:
  - id: support-agent
    tools:
      - name: refund
        action: allow
        constraints:
          schema:
            properties:
              amount: {type: integer, minimum: 1}
        preconditions:
          - id: own-booking
            when: trip.passenger == user
            message: Only the passenger can ask for a refund.
          - id: before-departure
            when: now < time(trip.departs)
            message: The bereavement fare can't be claimed after departure.
          - id: certificate
            when: certificate_checked(args.booking)
            message: A refund needs a certificate that our staff have accepted.
          - id: quarter-of-fare
            when: refunded + args.amount <= trip.fare / 4
            message: Refunds can't pass a quarter of the fare.
