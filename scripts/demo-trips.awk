# Prints taxi trips for the demo as CSV: `rows` of them in each of six months, the same for the same `seed`.

function skewed_pick(values, count) {
    return values[1 + int(rand() * rand() * count)]
}

BEGIN {
    srand(seed)
    zone_count = split("Midtown;Airport;Old Town;Harbour;University;Station, East;Côte Verte", zones, ";")
    payment_count = split("card;cash;app;voucher", payments, ";")
    print "trip_id,pickup_at,zone,passengers,distance_km,fare,tip,payment,year,month"

    for (elapsed = 0; elapsed < 6; elapsed++) {
        year = 2024 + int((9 + elapsed) / 12)
        month = 1 + (9 + elapsed) % 12
        for (row = 0; row < rows; row++) {
            second = int((row + rand()) * 28 * 86400 / rows)
            pickup = sprintf("%d-%02d-%02d %02d:%02d:%02d", year, month,
                1 + second / 86400, second / 3600 % 24, second / 60 % 60, second % 60)
            zone = skewed_pick(zones, zone_count)
            distance = (zone == "Airport" ? 14 : 0.5) - 3.5 * log(1 - 0.999 * rand())
            fare = 3 + 1.9 * distance
            payment = skewed_pick(payments, payment_count)
            # Nobody records a cash tip, which gives the table its nulls.
            tip = payment == "cash" ? "" : sprintf("%.2f", fare * 0.25 * rand())
            printf "%d,%s,\"%s\",%d,%.1f,%.2f,%s,%s,%d,%d\n",
                ++trip, pickup, zone, 1 + rand() * rand() * 5, distance, fare, tip, payment, year, month
        }
    }
}
