# Run configuration that makes customer_position take its date from the CONTROL calendar.
ops:
  customer_position:
    config: {mistake: leak_the_calendar}
