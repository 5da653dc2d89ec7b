import re
from pathlib import Path

import torch

PAGE = Path(__file__).parents[2] / "docs" / "estimators.md"


def test_the_example_learns_from_the_reward_alone():
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    torch.manual_seed(0)
    names = {}
    exec(example, names)
    probabilities = names["network"](names["inputs"]).softmax(1)
    assert probabilities.gather(1, names["labels"][:, None]).min() > 0.9
