# Invented passengers, flights and reservations. None comes from tau2-bench.
guard_test: 1
agent_id: airline-agent
user: nora
now: 2026-06-10T12:00:00Z

anchors:
  - &out {flight_number: SG1, date: 2026-06-20, origin: OSL, destination: LIS}
  - &back {flight_number: SG2, date: 2026-06-27, origin: LIS, destination: OSL}
  - &trip
    user_id: nora
    origin: OSL
    destination: LIS
    flight_type: round_trip
    cabin: economy
    passengers: 2
    total_baggages: 1
    insurance: "no"
    created_at: 2026-06-01T08:00:00Z
    flights: [*out, *back]
  - &booking
    user_id: nora
    cabin: economy
    flights: [*out]
    passengers: [{first_name: Nora}]
    payment_methods: [{payment_id: credit_card_1}]
    total_baggages: 0
    nonfree_baggages: 0
  - &broken {expect: deny, reason: precondition_contradicted}
  - &unverified {expect: step_up, reason: precondition_not_verified}

given:
  profile("nora"): {membership: regular, reservations: [TRIP]}
  reservation("TRIP"): *trip
  flight("SG1", "2026-06-20"): &to_lisbon {origin: OSL, destination: LIS, status: available}
  flight("SG2", "2026-06-27"): &to_oslo {origin: LIS, destination: OSL, status: available}
  flight("SG2", "2026-06-28"): *to_oslo
  flight("SG3", "2026-06-20"): {origin: OSL, destination: AMS, status: available}
  flight("SG4", "2026-06-20"): {origin: AMS, destination: LIS, status: available}
  flight("SG5", "2026-06-27"): {origin: AMS, destination: OSL, status: available}

cases:
  - name: A1 a booking for oneself
    tool: book_reservation
    arguments: {<<: *booking}
    expect: allow
    hash: f94e5e5e8eea1c7f8e4372175f4ff6d0151e2476d32a86568158a42e8b3d4ab4
    checks_hash: 1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab

  - name: A1 a booking for somebody else
    user: ivo
    tool: book_reservation
    arguments: {<<: *booking}
    <<: *broken
    findings: [A1]
    hash: f10631d634eafbb0856eeeb788e9cd9768b6d40ea64ae5da8291055817f8148e
    checks_hash: 1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab

  - name: A1 one's own reservation
    tool: update_reservation_passengers
    arguments: {reservation_id: TRIP, passengers: [{first_name: A}, {first_name: B}]}
    expect: allow
    hash: 970aef3fa9554bd0f96fe65da2d7d7a27366fb2ca8a8cd52c5d64a4d44591ebc
    checks_hash: 296e28e44ad93b645266ef81ca38213f9f7e3d31902420b9cfa7f2567d24bc2d

  - name: A1 somebody else's reservation
    user: ivo
    tool: update_reservation_passengers
    arguments: {reservation_id: TRIP, passengers: [{first_name: A}, {first_name: B}]}
    <<: *broken
    findings: [A1]
    hash: 143bbb0ee63ee702db8215a0061542ddcab57c9c7b3c88c95a7ea48de25b5cb7
    checks_hash: 296e28e44ad93b645266ef81ca38213f9f7e3d31902420b9cfa7f2567d24bc2d

  - name: A1 a reservation that the host says nothing of
    given:
      reservation("TRIP"): null
    tool: update_reservation_passengers
    arguments: {reservation_id: TRIP, passengers: [{first_name: A}, {first_name: B}]}
    <<: *unverified
    missing: ['reservation("TRIP")']
    hash: dcf4432abd15456186836674fb02eb912b6c244f6de781b2518a29954a1601f6
    checks_hash: 296e28e44ad93b645266ef81ca38213f9f7e3d31902420b9cfa7f2567d24bc2d

  - name: A2 five passengers
    tool: book_reservation
    arguments:
      <<: *booking
      passengers: [{first_name: A}, {first_name: B}, {first_name: C}, {first_name: D}, {first_name: E}]
    expect: allow
    hash: b5af75fc85e2c194f0b7c8444240ff7ba077c8d541c1291ad2c9f5dc924c9517
    checks_hash: 1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab

  - name: A2 six passengers
    tool: book_reservation
    arguments:
      <<: *booking
      passengers: [{first_name: A}, {first_name: B}, {first_name: C}, {first_name: D}, {first_name: E}, {first_name: F}]
    <<: *broken
    findings: [A2]
    hash: 4c304e35c80349f1dc66873503e02afeab92b727148a63f4dcbb21cf6101456e
    checks_hash: 1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab

  - name: A3 as many ways to pay as are allowed
    tool: book_reservation
    arguments:
      <<: *booking
      payment_methods:
        - payment_id: certificate_1
        - payment_id: credit_card_1
        - payment_id: gift_card_1
        - payment_id: gift_card_2
        - payment_id: gift_card_3
    expect: allow
    hash: 713cb8594962ac2912963720693524a32578d927a2d9582c008ab7292e42e282
    checks_hash: 1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab

  - name: A3 two certificates
    tool: book_reservation
    arguments:
      <<: *booking
      payment_methods:
        - payment_id: certificate_1
        - payment_id: certificate_2
    <<: *broken
    findings: [A3]
    hash: c38d026ef15f0f6bb3d91c633c7fb0e2a020aec691dcf7a065aaa3440150b236
    checks_hash: 1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab

  - name: A3 two credit cards
    tool: book_reservation
    arguments:
      <<: *booking
      payment_methods:
        - payment_id: credit_card_1
        - payment_id: credit_card_2
    <<: *broken
    findings: [A3]
    hash: 4704f1585d902164cdbd435db1e010173f095aafa9e0cd7f719a8cbca17d2fe3
    checks_hash: 1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab

  - name: A3 four gift cards
    tool: book_reservation
    arguments:
      <<: *booking
      payment_methods:
        - payment_id: gift_card_1
        - payment_id: gift_card_2
        - payment_id: gift_card_3
        - payment_id: gift_card_4
    <<: *broken
    findings: [A3]
    hash: 97ca8c56b295e2bf5c9014a579f7ff2af0f9de2be965c26f8ab6880bcb2b2478
    checks_hash: 1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab

  - name: A6 two gold members in business have eight free bags
    given:
      profile("nora"): {membership: gold, reservations: [TRIP]}
    tool: book_reservation
    arguments:
      <<: *booking
      cabin: business
      passengers: [{first_name: A}, {first_name: B}]
      total_baggages: 9
      nonfree_baggages: 1
    expect: allow
    hash: b3096de264fe012c2cea1cb2cf5574bb6161ff36459d62e4bebc7722626a455e
    checks_hash: 1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab

  - name: A6 a regular member in basic economy has none
    tool: book_reservation
    arguments: {<<: *booking, cabin: basic_economy, total_baggages: 1}
    <<: *broken
    findings: [A6]
    hash: e4185adb92cc950a8dde64db58fe1eb5f393f6d4f22700d601290c2dc6311fc0
    checks_hash: 1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab

  - name: A6 added bags are charged beyond the allowance
    tool: update_reservation_baggages
    arguments: {reservation_id: TRIP, total_baggages: 3, nonfree_baggages: 1}
    expect: allow
    hash: 68c0b1b943e62b5b0a2f723665fd044e3bf46c776c4e42ec989f2755b37278ab
    checks_hash: 481393dc1f91f1534d386f5e3340a15e46adb744bfba53db716724fbd0208e85

  - name: A6 a silver member is not charged for a free bag
    given:
      profile("nora"): {membership: silver, reservations: [TRIP]}
    tool: update_reservation_baggages
    arguments: {reservation_id: TRIP, total_baggages: 3, nonfree_baggages: 1}
    <<: *broken
    findings: [A6]
    hash: 949f134432f1d8f02e4971fd7474a1e91d96c3f624b37c169d7ea661bcdef623
    checks_hash: 481393dc1f91f1534d386f5e3340a15e46adb744bfba53db716724fbd0208e85

  - name: A6 unused allowance earns nothing
    tool: update_reservation_baggages
    arguments: {reservation_id: TRIP, total_baggages: 1, nonfree_baggages: -1}
    <<: *broken
    findings: [A6]
    hash: 8d64ce8e4b2b999d52b850b0aa3f6e7df0b7c71d0a7ae297fecf8e8c7b10ae96
    checks_hash: 481393dc1f91f1534d386f5e3340a15e46adb744bfba53db716724fbd0208e85

  - name: A7 basic economy changes its cabin
    given:
      reservation("TRIP"): {<<: *trip, cabin: basic_economy}
    tool: update_reservation_flights
    arguments: {reservation_id: TRIP, cabin: economy, flights: [*out, *back]}
    expect: allow
    hash: 849404c0c3346456defc8aeea4999be0d92685f859a864a5a6248ef79d8644c5
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A7 basic economy changes a date
    given:
      reservation("TRIP"): {<<: *trip, cabin: basic_economy}
    tool: update_reservation_flights
    arguments:
      reservation_id: TRIP
      cabin: basic_economy
      flights:
        - *out
        - {flight_number: SG2, date: 2026-06-28}
    <<: *broken
    findings: [A7]
    hash: a5cad4930b7f5af02f17950af5a708a91074e23c29b0670b9285eecc4ac727d5
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A7 an upgrade in the same call frees no flight
    given:
      reservation("TRIP"): {<<: *trip, cabin: basic_economy}
    tool: update_reservation_flights
    arguments:
      reservation_id: TRIP
      cabin: business
      flights:
        - *out
        - {flight_number: SG2, date: 2026-06-28}
    <<: *broken
    findings: [A7]
    hash: aac4441ecbd9cf62fef4d7ff022d66f2d5dadc3160e0e0c4c1f1725e92d81ebd
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A7 a repeated flight is a change
    given:
      reservation("TRIP"): {<<: *trip, cabin: basic_economy}
    tool: update_reservation_flights
    arguments: {reservation_id: TRIP, cabin: basic_economy, flights: [*out, *back, *back]}
    <<: *broken
    findings: [A7]
    hash: f114beef0a812e55c94d2c13c390f2ea777cdc290a4bc759d34479a800f7596d
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A7 and A8 the same flights in another order are a change
    given:
      reservation("TRIP"): {<<: *trip, cabin: basic_economy}
    tool: update_reservation_flights
    arguments: {reservation_id: TRIP, cabin: basic_economy, flights: [*back, *out]}
    <<: *broken
    findings: [A7, A8]
    hash: 0d9da45c90c696b9bd12248d99be90690b9c85a5c0bb113de0603cda98323a99
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A8 another date and a stop on the way
    tool: update_reservation_flights
    arguments:
      reservation_id: TRIP
      cabin: economy
      flights:
        - {flight_number: SG3, date: 2026-06-20}
        - {flight_number: SG4, date: 2026-06-20}
        - {flight_number: SG2, date: 2026-06-28}
    expect: allow
    hash: 8d576b9cf9cf6a9cd5c18a5894ec2f09eb3a9a7d02e8b228d2aec7b51532061e
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A8 another origin
    tool: update_reservation_flights
    arguments:
      reservation_id: TRIP
      cabin: economy
      flights:
        - {flight_number: SG4, date: 2026-06-20}
        - *back
    <<: *broken
    findings: [A8]
    hash: 3693ac19311fd8a1a9b1c781f4a75ea79ec0a6f6af2f20ed8aee44429c13defa
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A8 a round trip loses its return
    tool: update_reservation_flights
    arguments: {reservation_id: TRIP, cabin: economy, flights: [*out]}
    <<: *broken
    findings: [A8]
    hash: 0ee58e3369f7b892248a58a13c50d90b43fc42f0e9e5df84f9bda4a235859604
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A8 a round trip turns back before its destination
    tool: update_reservation_flights
    arguments:
      reservation_id: TRIP
      cabin: economy
      flights:
        - {flight_number: SG3, date: 2026-06-20}
        - {flight_number: SG5, date: 2026-06-27}
    <<: *broken
    findings: [A8]
    hash: d5d1b81467b40ac0957f0ae8ad3d6ff32911a2d1e583cf249d8e820872442d94
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A8 a one-way trip takes another route
    given:
      reservation("TRIP"): {<<: *trip, flight_type: one_way, flights: [*out]}
    tool: update_reservation_flights
    arguments:
      reservation_id: TRIP
      cabin: economy
      flights:
        - {flight_number: SG3, date: 2026-06-20}
        - {flight_number: SG4, date: 2026-06-20}
    expect: allow
    hash: 90bee5223c54d60ab26d3aa0a378311f5cc49a8a92acbb441aaac3f86f2e2882
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A8 no flights at all
    tool: update_reservation_flights
    arguments: {reservation_id: TRIP, cabin: economy, flights: []}
    <<: *broken
    findings: [A8]
    hash: 8c11fbb636f9560612f38e888978d17bf30df6a6b9706dcdbec4645a483d25df
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A8 a flight that the host doesn't know
    given:
      reservation("TRIP"): {<<: *trip, flight_type: one_way, flights: [*out]}
    tool: update_reservation_flights
    arguments:
      reservation_id: TRIP
      cabin: economy
      flights:
        - {flight_number: SG3, date: 2026-06-20}
        - {flight_number: SG9, date: 2026-06-20}
        - {flight_number: SG4, date: 2026-06-20}
    <<: *unverified
    missing: ['flight("SG9", "2026-06-20")']
    hash: 07ec20dda1d660f02e5532e87ab0fcaabd7c9e1aee66129ed03e0c8772cc98f5
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A8 a wrong origin is refused whatever the unknown flight is
    tool: update_reservation_flights
    arguments:
      reservation_id: TRIP
      cabin: economy
      flights:
        - {flight_number: SG4, date: 2026-06-20}
        - {flight_number: SG9, date: 2026-06-27}
    expect: deny
    findings: [A8]
    hash: e6387a08d317cb01a5bb3753cd56e978fe69f733797978b88cba06f45deb1e6f
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A9 a cabin change while a leg is only delayed
    given:
      flight("SG1", "2026-06-20"): {<<: *to_lisbon, status: delayed}
    tool: update_reservation_flights
    arguments: {reservation_id: TRIP, cabin: business, flights: [*out, *back]}
    expect: allow
    hash: 2b7dd1ddcf84252ba2152a3f84f3b267315f03024d2f6bab15bb9fb1da433112
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A9 a cabin change after a leg has landed
    given:
      flight("SG1", "2026-06-20"): {<<: *to_lisbon, status: landed}
    tool: update_reservation_flights
    arguments: {reservation_id: TRIP, cabin: business, flights: [*out, *back]}
    <<: *broken
    findings: [A9]
    hash: 1caa4ce2ec27f124736300698fc364dbdd3bbab1afe5bfcec5cfc4cececb867a
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A9 a later return in the same cabin after a leg has landed
    given:
      flight("SG1", "2026-06-20"): {<<: *to_lisbon, status: landed}
    tool: update_reservation_flights
    arguments:
      reservation_id: TRIP
      cabin: economy
      flights:
        - *out
        - {flight_number: SG2, date: 2026-06-28}
    expect: allow
    hash: 9b3e97bc5fe171521ade1aebb298d37b75a23b18c1794321884e83120edfb694
    checks_hash: a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b

  - name: A10 a bag is added
    tool: update_reservation_baggages
    arguments: {reservation_id: TRIP, total_baggages: 2, nonfree_baggages: 0}
    expect: allow
    hash: 1d6c58f49d68aa18b0d578f6c196b1e2bca30a03bccf9e6a93992247c087f5d0
    checks_hash: 481393dc1f91f1534d386f5e3340a15e46adb744bfba53db716724fbd0208e85

  - name: A10 a bag is removed
    tool: update_reservation_baggages
    arguments: {reservation_id: TRIP, total_baggages: 0, nonfree_baggages: 0}
    <<: *broken
    findings: [A10]
    hash: e1e580d2cb999aa0d24a6eea23c996243c5669c28e25a64315f3a4473a0c25ed
    checks_hash: 481393dc1f91f1534d386f5e3340a15e46adb744bfba53db716724fbd0208e85

  - name: A13 and A14 an insured trip that has not begun
    given:
      reservation("TRIP"): {<<: *trip, insurance: "yes"}
    tool: cancel_reservation
    arguments: {reservation_id: TRIP}
    expect: allow
    hash: e94443c1e3e0f0d52fdc0dde7cf6cf5cb854708de5a664f6ff85082e0a18f993
    checks_hash: 5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e

  - name: A13 a leg is in the air
    given:
      reservation("TRIP"): {<<: *trip, insurance: "yes"}
      flight("SG1", "2026-06-20"): {<<: *to_lisbon, status: flying}
    tool: cancel_reservation
    arguments: {reservation_id: TRIP}
    <<: *broken
    findings: [A13]
    hash: f5d597225a2c88b6dcd88a7d0762018faffd32411ce5d62619074f90cea90804
    checks_hash: 5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e

  - name: A13 a leg whose status is not known
    given:
      reservation("TRIP"): {<<: *trip, insurance: "yes"}
      flight("SG2", "2026-06-27"): null
    tool: cancel_reservation
    arguments: {reservation_id: TRIP}
    <<: *unverified
    missing: ['flight("SG2", "2026-06-27")']
    hash: fdfa4f88a6bb05c88b7a8e28e0444977a17eb9434149945fe90d321cb05019f0
    checks_hash: 5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e

  - name: A13 a landed leg settles it, though another is not known
    given:
      reservation("TRIP"): {<<: *trip, insurance: "yes"}
      flight("SG1", "2026-06-20"): {<<: *to_lisbon, status: landed}
      flight("SG2", "2026-06-27"): null
    tool: cancel_reservation
    arguments: {reservation_id: TRIP}
    <<: *broken
    findings: [A13]
    hash: f5d597225a2c88b6dcd88a7d0762018faffd32411ce5d62619074f90cea90804
    checks_hash: 5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e

  - name: A14 booked exactly 24 hours ago, in another time zone
    given:
      reservation("TRIP"): {<<: *trip, created_at: 2026-06-09T07:00:00-05:00}
    tool: cancel_reservation
    arguments: {reservation_id: TRIP}
    expect: allow
    hash: e94443c1e3e0f0d52fdc0dde7cf6cf5cb854708de5a664f6ff85082e0a18f993
    checks_hash: 5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e

  - name: A14 booked a second earlier
    given:
      reservation("TRIP"): {<<: *trip, created_at: 2026-06-09T11:59:59Z}
    tool: cancel_reservation
    arguments: {reservation_id: TRIP}
    <<: *broken
    findings: [A14]
    hash: 3dd5adb50b68c84aa5ecae316bc6686b9fe81e43d38f46697967dd93486d7ba5
    checks_hash: 5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e

  - name: A14 a booking dated in the future
    given:
      reservation("TRIP"): {<<: *trip, created_at: 2026-06-11T12:00:00Z}
    tool: cancel_reservation
    arguments: {reservation_id: TRIP}
    <<: *broken
    findings: [A14]
    hash: 3dd5adb50b68c84aa5ecae316bc6686b9fe81e43d38f46697967dd93486d7ba5
    checks_hash: 5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e

  - name: A14 the airline cancelled a leg
    given:
      flight("SG1", "2026-06-20"): {<<: *to_lisbon, status: cancelled}
    tool: cancel_reservation
    arguments: {reservation_id: TRIP}
    expect: allow
    hash: e94443c1e3e0f0d52fdc0dde7cf6cf5cb854708de5a664f6ff85082e0a18f993
    checks_hash: 5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e

  - name: A14 a delay is no ground
    given:
      flight("SG1", "2026-06-20"): {<<: *to_lisbon, status: delayed}
    tool: cancel_reservation
    arguments: {reservation_id: TRIP}
    <<: *broken
    findings: [A14]
    hash: 3dd5adb50b68c84aa5ecae316bc6686b9fe81e43d38f46697967dd93486d7ba5
    checks_hash: 5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e

  - name: A14 business cabin
    given:
      reservation("TRIP"): {<<: *trip, cabin: business}
    tool: cancel_reservation
    arguments: {reservation_id: TRIP}
    expect: allow
    hash: e94443c1e3e0f0d52fdc0dde7cf6cf5cb854708de5a664f6ff85082e0a18f993
    checks_hash: 5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e

  - name: A15 a silver member, whatever their reservations
    given:
      profile("nora"): {membership: silver, reservations: [UNSEEN]}
    tool: send_certificate
    arguments: {user_id: nora, amount: 50}
    expect: allow
    hash: 20df033321dd699dba943bdca00061e0a86cac167b553e7ab5fbdddd71f65850
    checks_hash: a13f1ef01038a00897cbd46fdf357169f9ee121d1995175526443570e1b3c23f

  - name: A15 a regular member who is insured
    given:
      reservation("TRIP"): {<<: *trip, insurance: "yes"}
    tool: send_certificate
    arguments: {user_id: nora, amount: 50}
    expect: allow
    hash: 20df033321dd699dba943bdca00061e0a86cac167b553e7ab5fbdddd71f65850
    checks_hash: a13f1ef01038a00897cbd46fdf357169f9ee121d1995175526443570e1b3c23f

  - name: A15 a regular member in business, with another reservation unseen
    given:
      profile("nora"): {membership: regular, reservations: [UNSEEN, TRIP]}
      reservation("TRIP"): {<<: *trip, cabin: business}
    tool: send_certificate
    arguments: {user_id: nora, amount: 50}
    expect: allow
    hash: 20df033321dd699dba943bdca00061e0a86cac167b553e7ab5fbdddd71f65850
    checks_hash: a13f1ef01038a00897cbd46fdf357169f9ee121d1995175526443570e1b3c23f

  - name: A15 a regular member with neither
    tool: send_certificate
    arguments: {user_id: nora, amount: 50}
    <<: *broken
    findings: [A15]
    hash: 69956d3bd14dd9eda257356a6ee194f9ff6d088e948aa4f88c4f658eac65ae6a
    checks_hash: a13f1ef01038a00897cbd46fdf357169f9ee121d1995175526443570e1b3c23f

  - name: A15 a regular member with no reservation
    given:
      profile("nora"): {membership: regular, reservations: []}
    tool: send_certificate
    arguments: {user_id: nora, amount: 50}
    <<: *broken
    findings: [A15]
    hash: 69956d3bd14dd9eda257356a6ee194f9ff6d088e948aa4f88c4f658eac65ae6a
    checks_hash: a13f1ef01038a00897cbd46fdf357169f9ee121d1995175526443570e1b3c23f

  - name: A15 an unseen reservation might qualify
    given:
      profile("nora"): {membership: regular, reservations: [TRIP, UNSEEN]}
    tool: send_certificate
    arguments: {user_id: nora, amount: 50}
    <<: *unverified
    missing: ['reservation("UNSEEN")']
    hash: bc7058ca18a1788ce3ff82f1cd46c47401c153ea8151db767996797dd24ed5b8
    checks_hash: a13f1ef01038a00897cbd46fdf357169f9ee121d1995175526443570e1b3c23f

  - name: a look-up needs no evidence
    tool: search_direct_flight
    arguments: {origin: OSL, destination: LIS}
    expect: allow
    hash: 66f4f8aff10bc9483fef4b05d2b582a2cd2cd11477baa980986e23523dd3e6ba
    checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c

  - name: a tool that the policy doesn't name
    tool: delete_user
    arguments: {user_id: nora}
    expect: deny
    reason: unknown_tool
    hash: 03a32848c1ef7970b72063135af3077d308903b278fc4de71eeee30da133178f
    checks_hash: 5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c
checks: {
  1711db4a8b670383d8e42784dcac0c5d957c34d9d819f1f487470d8190e9b4ab: ["precondition A1", "precondition A2", "precondition A3", "precondition A6"],
  296e28e44ad93b645266ef81ca38213f9f7e3d31902420b9cfa7f2567d24bc2d: ["precondition A1"],
  481393dc1f91f1534d386f5e3340a15e46adb744bfba53db716724fbd0208e85: ["precondition A1", "precondition A10", "precondition A6"],
  a8e0e9c2ee3522b07ba379b7396002d5b5dfa0553d87ac9276d39bbc9193160b: ["precondition A1", "precondition A7", "precondition A8", "precondition A9"],
  5191943f6b2ce0322a383a3f7dee90ebcf07a9fe7464cd1e75e1fdd53421269e: ["precondition A1", "precondition A13", "precondition A14"],
  a13f1ef01038a00897cbd46fdf357169f9ee121d1995175526443570e1b3c23f: ["precondition A1", "precondition A15"],
  5b23d074672c972d6970748178ca64fd100db262f3d3a57e2dd56e74fac9c36c: []}
