"""Generated small talk in which the single most probable reply is dull, although most replies are not."""

import random

from rlnlp.data.files.records import Reading
from rlnlp.tasks.dialogue.data.conversations import Conversation
from rlnlp.tasks.dialogue.data.reader import Exchange, with_replies

# "I don't know." is then 21% of the replies, and the most probable reply on the topic is 8%.
DULL_SHARE = 0.35
DULL_REPLIES = {
    "I don't know.": 21,
    "I have no idea.": 2,
    "I'm not sure.": 2,
    "I don't think so.": 2,
    "I don't understand.": 2,
    "I'm sorry.": 2,
    "I don't know what you mean.": 2,
    "I don't know what you are talking about.": 2,
}
TOPICS = ("music", "tennis", "coffee", "pizza", "chess", "football", "tea", "jazz", "soup", "golf", "poetry", "cake")
MAX_TURNS = 7

# What a turn asks decides which replies fit, and each reply leads on to another question.
_OPENINGS = {
    "Do you like {}?": "whether",
    "Hello! Do you enjoy {}?": "whether",
    "Why do you like {}?": "why",
    "Who told you about {}?": "who",
    "Where can I find good {}?": "where",
    "When do you have time for {}?": "when",
}
_REPLIES = {
    "whether": {
        "Yes, I love {}. Why do you like it?": "why",
        "Of course! Who told you about {}?": "who",
        "Very much. Where can we find {}?": "where",
        "Sure, {} is great. When are you free?": "when",
        "A little. Why is {} so popular?": "why",
        "Not really, but my sister loves {}.": "whether",
        "Sometimes. Where do you go for {}?": "where",
        "Oh yes. When shall we have some {}?": "when",
    },
    "why": {
        "Because {} makes me happy. Do you agree?": "whether",
        "Good {} helps me relax. Do you enjoy it?": "whether",
        "My family loves {}. Who showed it to you?": "who",
        "It is fun. Who else likes {}?": "who",
        "Well, {} is cheap. Where do you get it?": "where",
        "Life needs {}. Where should we look?": "where",
        "Nothing beats {}. When did you start?": "when",
        "Just try {}! When are you free?": "when",
    },
    "who": {
        "My brother loves {}. Do you like it too?": "whether",
        "A friend from school. Do you enjoy {}?": "whether",
        "Our teacher. Why is {} so popular?": "why",
        "My mother. Why do you like {}?": "why",
        "Anna knows {} well. Where can we meet?": "where",
        "The neighbours. Where do you go for {}?": "where",
        "Tom talks about {}. When are you free?": "when",
        "Everyone at work. When do you want {}?": "when",
    },
    "where": {
        "Near the station. Do you want some {}?": "whether",
        "The park has {}. Would you like that?": "whether",
        "In town. Why do you need {}?": "why",
        "Try the market. Why is {} so popular?": "why",
        "At my house. Who else likes {}?": "who",
        "Our club has {}. Who should come?": "who",
        "By the river. When shall we have {}?": "when",
        "There is {} next door. When are you free?": "when",
    },
    "when": {
        "On Sunday. Do you really want {}?": "whether",
        "Tonight is good for {}. Do you agree?": "whether",
        "After work. Why do you like {}?": "why",
        "Every morning. Why is {} so popular?": "why",
        "This weekend. Who else likes {}?": "who",
        "Friday is for {}. Who should come?": "who",
        "Tomorrow. Where can we find {}?": "where",
        "Right now! Where is the best {}?": "where",
    },
}


def demo_exchanges(count: int, seed: int, context: int = 2) -> list[Exchange]:
    rng = random.Random(seed)
    names = (f"{seed}-{number}" for number in range(1, max(count, 1) + 1))  # each gives at least one exchange
    conversations = [Conversation(name, name, _small_talk(rng)) for name in names]
    return with_replies(Reading(conversations, []), "The demo", context).examples[:count]


def _small_talk(rng: random.Random) -> list[str]:
    topic = rng.choice(TOPICS)
    template, question = rng.choice(list(_OPENINGS.items()))
    turns = [template.format(topic)]
    while len(turns) < MAX_TURNS:
        if rng.random() < DULL_SHARE:
            # A dull turn ends the conversation or is followed by another, which the ease-of-answering reward detects.
            return turns + rng.choices(list(DULL_REPLIES), list(DULL_REPLIES.values()), k=rng.choice((1, 1, 2)))
        template, question = rng.choice(list(_REPLIES[question].items()))
        turns.append(template.format(topic))
    return turns
