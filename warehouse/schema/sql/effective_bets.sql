SELECT
    exp(-sum(CASE WHEN risk_share > 0 THEN risk_share * ln(risk_share) END)) AS bets,
    count(*)::INTEGER AS possible_bets
FROM principal_portfolios(holdings, model := model)
