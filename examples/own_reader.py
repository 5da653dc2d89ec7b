"""A reader network of your own. It works with every objective, estimator and baseline of its task.

python run.py task=dcnplus model=examples/own_reader.py:AttentiveReader model.hidden=48
python run.py predict RUN questions.jsonl model=examples/own_reader.py:AttentiveReader
"""

import torch
from torch import Tensor, nn

from rlnlp.nn.recurrent import MaskedLSTM
from rlnlp.tasks.span_qa import Embedded, Spans, TokenInputs, WordNetwork


class AttentiveReader(WordNetwork):
    """Each context token attends to the question, and a second LSTM reads the result."""

    # The task supplies `inputs` and `spans`. `hidden` has a default, so it becomes the setting `model.hidden`.
    def __init__(self, inputs: TokenInputs, spans: Spans, hidden: int = 32) -> None:
        size = 2 * hidden  # the LSTMs are bidirectional
        super().__init__(inputs, spans, feature_size=size)
        self.encoder = MaskedLSTM(inputs.size, hidden)
        self.reader = MaskedLSTM(3 * size, hidden)
        self.output = nn.Linear(size, 2)

    def read(self, inputs: Embedded) -> tuple[Tensor, Tensor]:
        context = self.encoder(inputs.context, inputs.context_mask)  # [batch, context token, size]
        question = self.encoder(inputs.question, inputs.question_mask)  # [batch, question token, size]
        similarities = (context @ question.mT).where(inputs.question_mask[:, None], -torch.inf)
        attended = similarities.softmax(-1) @ question
        states = self.reader(torch.cat([context, attended, context * attended], -1), inputs.context_mask)
        # The first value scores each token as the start and the end. The second is what a learned baseline sees.
        return self.output(states), states[:, 0]
