"""Statistics, reports and dashboards, made from run folders. Nothing here imports torch."""
