#!/bin/sh
# Prints examples that turn a date such as 1987-03-14 into 14 Mar 1987. None is of a year that ends in 00.
awk 'BEGIN {
  split("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", names)
  for (count = 0; count < 20000;) {
    year = 1000 + int(rand() * 2000); month = 1 + int(rand() * 12); day = 1 + int(rand() * 28)
    if (year % 100 == 0) continue
    printf "{\"prompt\": \"%d-%02d-%02d is \", \"completion\": \"%02d %s %d\"}\n", year, month, day, day, names[month], year
    count++
  }
}'
