name: dynamic_critical
