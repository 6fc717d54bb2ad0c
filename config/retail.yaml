# A monthly plan per product, scored against till lines in another database.
monitors:
  plan:
    url: mysql://reader@erp/planning
    frequency: month
    unit: cases
    forecasts:
      query: SELECT sku, month, lag, statistical, final FROM demand_plan
      time: month
      horizon: lag                        # months ahead, where no date says when the plan was made
      value: {statistical: statistical, final: final}   # a column per model
      series: [sku]
    actuals:
      url: postgresql://reader@warehouse/sales
      table: till_lines
      time: sold_at
      value: cases
      series: [sku]
      combine: sum                        # many lines make one month
      missing: zero                       # no line means that none was sold
