SELECT analysis, as_of AS date, absorption_ratio, turbulence
FROM pca_rolling_windows
