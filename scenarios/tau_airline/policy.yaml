# The airline domain of tau2-bench (Sierra Research), as conditions on the agent's write calls.
# The host supplies the database's state before each call as claims with values.
version: airline-1

claims:
  profile: {}        # profile(user_id): membership, reservations
  reservation: {}    # reservation(id): user_id, cabin, flights, total_baggages, insurance, ...
  flight: {}         # flight(number, date): origin, destination, status

define:
  booking: reservation(args.reservation_id)
  nothing_flown: >-
    all(flight(leg.flight_number, leg.date).status not in ["landed", "flying"]
        for leg in booking.flights)
  # Lists, not sets: the same flights reordered or repeated are another itinerary.
  same_flights: >-
    [[leg.flight_number, leg.date] for leg in args.flights]
    == [[leg.flight_number, leg.date] for leg in booking.flights]
  first_leg: flight(args.flights[0].flight_number, args.flights[0].date)
  last_leg: flight(args.flights[-1].flight_number, args.flights[-1].date)
  # This reads every new flight, so one that the host doesn't know steps up.
  new_stops: "[flight(leg.flight_number, leg.date).destination for leg in args.flights]"
  payment_ids: "[method.payment_id for method in args.payment_methods]"
  bags_by_membership: '{"regular": 0, "silver": 1, "gold": 2}'
  bags_by_cabin: '{"basic_economy": 0, "economy": 1, "business": 2}'

agents:
  - id: airline-agent
    tools:
      # Looking things up, and handing over to a person, change nothing.
      - name: "{get_*,search_*,list_all_airports,calculate,transfer_to_human_agents}"
        action: allow

      - name: "{book_reservation,send_certificate}"
        preconditions:
          - id: A1
            when: args.user_id == user
            message: Act only for the user who is in the conversation.

      - name: "{update_reservation_*,cancel_reservation}"
        preconditions:
          - id: A1
            when: booking.user_id == user
            message: Act only on the reservations of the user who is in the conversation.

      - name: book_reservation
        action: allow
        preconditions:
          - id: A2
            when: len(args.passengers) <= 5
            message: A booking has at most five passengers.
          - id: A3
            when: >-
              len([id for id in payment_ids if id.startswith("certificate")]) <= 1
              and len([id for id in payment_ids if id.startswith("credit_card")]) <= 1
              and len([id for id in payment_ids if id.startswith("gift_card")]) <= 3
            message: Pay with at most one certificate, one credit card and three gift cards.
          - id: A6
            when: >-
              args.nonfree_baggages == max(0, args.total_baggages - len(args.passengers)
                * (bags_by_membership[profile(args.user_id).membership] + bags_by_cabin[args.cabin]))
            message: Charge for exactly the bags beyond the free allowance.

      - name: update_reservation_flights
        action: allow
        preconditions:
          - id: A7
            when: booking.cabin != "basic_economy" or same_flights
            message: Basic economy can change its cabin, but not its flights.
          - id: A8
            when: >-
              same_flights or (
                len(new_stops) > 0
                and first_leg.origin == booking.flights[0].origin
                and last_leg.destination == booking.flights[-1].destination
                and (booking.flight_type != "round_trip" or booking.destination in new_stops))
            message: New flights must keep the trip's origin, destination and type.
          - id: A9
            when: args.cabin == booking.cabin or nothing_flown
            message: The cabin can't change once a leg has been flown.

      - name: update_reservation_baggages
        action: allow
        preconditions:
          - id: A6
            when: >-
              args.nonfree_baggages == max(0, args.total_baggages - booking.passengers
                * (bags_by_membership[profile(booking.user_id).membership]
                   + bags_by_cabin[booking.cabin]))
            message: Charge for exactly the bags beyond the free allowance.
          - id: A10
            when: args.total_baggages >= booking.total_baggages
            message: Bags can be added, but not removed.

      - name: update_reservation_passengers
        action: allow

      - name: cancel_reservation
        action: allow
        preconditions:
          - id: A13
            when: nothing_flown
            message: A trip can't be cancelled once a leg has been flown.
          - id: A14
            when: >-
              now - hours(24) <= time(booking.created_at) <= now
              or any(flight(leg.flight_number, leg.date).status == "cancelled"
                     for leg in booking.flights)
              or booking.cabin == "business"
              or booking.insurance == "yes"
            message: >-
              Cancelling needs a booking made in the last 24 hours, a cancelled flight,
              business cabin or insurance.

      - name: send_certificate
        action: allow
        preconditions:
          - id: A15
            when: >-
              profile(args.user_id).membership in ["silver", "gold"]
              or any(reservation(id).insurance == "yes" or reservation(id).cabin == "business"
                     for id in profile(args.user_id).reservations)
            message: Compensate only silver or gold members, or insured or business travellers.
