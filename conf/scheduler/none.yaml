# Each stage follows its own `warmup` and `schedule`.
_target_: null
