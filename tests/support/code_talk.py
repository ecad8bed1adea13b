"""Seeded replies about code, for the rule that they lose no character and gain no link."""

import random

WORDS = (
    *("src/*/tests/*.py", "**/*.ts", "~/a/~b", "/tmp", "path/@name", "NOTES.md", "backup.sh", r"C:\Users\me\.git"),
    r"E:\shop\_build\logs\*.txt",
    *("__init__.py", "snake_case_name", "a*b*c", "2**3**4", "x<y>z", "List<String>", "a&&b", "&amp;", "$A/$B"),
    *("items[0](x)", ":smile:", "<@U2>", "<!here>", "#123", "a||b", "me@example.com", "原因", "é😀", "-rf", '"q"'),
    *("https://$HOST/x", "http://localhost:{port}/api", "https://*.example.com/*", "git+https://x.test/r.git"),
    *("https://x.test/<id>", "https://x.test/${path}", "s|https://a.test|https://b.test|"),
)


def replies(seed, count):
    """Each reply in Markdown, with the words that must be shown in that order."""
    chance = random.Random(seed)
    for _ in range(count):
        form = chance.choice(("prose", "inline", "fence", "list", "table"))
        usable = [word for word in WORDS if form != "table" or "|" not in word]
        words = chance.sample(usable, 4)
        yield (
            {
                "prose": "See " + " and ".join(words),
                "inline": " ".join(f"`{word}`" for word in words),
                "fence": "```\n" + "\n\t".join(words) + "\n```",
                "list": "\n".join(f"- use {word}" for word in words),
                "table": "| {} | {} |\n|---|---|\n| {} | {} |".format(*words),
            }[form],
            words,
        )


def missing(words, shown):
    """The first of the words that is not shown in its place."""
    for word in words:
        _, found, shown = shown.partition(word)
        if not found:
            return word
    return None
