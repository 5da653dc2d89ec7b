"""Checks the user's own code that a plan names against the record of what this user has named."""

from rlnlp.config.choices import find_choice
from rlnlp.config.components import check_components
from rlnlp.config.registry import load_task
from rlnlp.plugins import own_code
from rlnlp.runs.plan import Plan


def admitted(plan: Plan) -> Plan:
    if plan.task_source:
        load_task(plan.task_source)
    for stage in plan.stages.values():
        for group, name in stage.choices().items():
            find_choice(group, name)
        if stage.reward and stage.reward.function:
            own_code.admit("reward", stage.reward.function)
    check_components(plan)
    return plan


remember_code = admitted
