name: self_critical
