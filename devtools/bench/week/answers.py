"""What the scripted Claude says. It goes only by the event that it has been given, whichever version gave it."""

import re

QUESTIONS = {
    "coverage": ("How is coverage now?", "Coverage is at 91%."),
    "staging": ("Is staging up to date?", "Staging has this morning's build."),
    "changelog": ("Does the changelog mention the new limits?", "It does now."),
    "dependencies": ("Any dependencies worth upgrading?", "Two, both minor."),
    "backups": ("Did last night's backups run?", "Yes, all three."),
    "anything": ("Is anything wrong?", "Nothing that I can see."),
    "release": ("What is left before the release?", "Only the documentation."),
    "tests": ("Please check why the tests are failing today.", "One test depends on the date. I have mended it."),
    "weekend": ("Please tell me what has changed over the weekend.", "Nothing but the fixes that I reported."),
}
"""Each of the person's questions and its answer, by a word that is in the question."""
_SUBJECT = re.compile(r"(?<= on )[a-z]+-[a-z]+(?= in acme/)|[A-Z][a-z]+(?:Down|Full|Slow)")
_GOOD_NEWS = re.compile(r"\bsuccess\b|\bresolved\b", re.IGNORECASE)


def news_in(event: str) -> dict[str, bool]:
    """Returns the branches and alerts that an event or an overview names, each with whether its news is good."""
    news: dict[str, bool] = {}
    heading = ""
    for line in event.splitlines():
        if line.endswith(":"):
            heading = line
        for subject in _SUBJECT.findall(line):
            news.setdefault(subject, bool(_GOOD_NEWS.search(f"{heading} {line}")))
    return news


def answer_to(event: str) -> str:
    news = news_in(event)
    if news:
        return "\n\n".join(_comment(subject, is_good) for subject, is_good in news.items())
    return next((answer for word, (_, answer) in QUESTIONS.items() if word in event.lower()), "")


def _comment(subject: str, is_good: bool) -> str:
    if is_good:
        return f"{subject} has recovered."
    return f"I have looked into why {subject} fails, and noted the cause. I have changed nothing."
