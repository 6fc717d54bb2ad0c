# The least that works: one model, one series, one forecast a day.
monitors:
  bread:
    url: sqlite:///bakery.db
    frequency: day
    unit: loaves
    forecasts: {table: forecasts, time: date, value: forecast}
    actuals: {table: sales, time: date, value: sold}
