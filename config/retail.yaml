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
      ignore: stockout = 1                # such a month is not scored, and is not zero either
    attributes:                           # their other columns are dimensions: `report --by category`
      - {table: products, keys: {sku: item_no}}
    weight: {column: price, unit: EUR}    # for `--weight`
    steps: [statistical, final]           # `compare` judges each against the one before
    events:                               # for `--by event`
      - {name: recall, from: 2025-03-01, to: 2025-04-30, where: {category: Dairy}}
      - query: SELECT name, starts AS `from`, ends AS `to`, sku FROM promotions
