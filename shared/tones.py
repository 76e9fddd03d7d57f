"""Whether a status or a verdict is good news, so that the terminal and the pages colour it alike."""

_WORDS = {
    "good": "succeeded ok same faster idle verified good passed supported fastest",
    "bad": "failed regressed slower broken wrong bad unsupported unhealthy lost",
    "warn": "inconclusive incomparable unverified missing draining undecidable silent stranded "
    "skipped cancelled warning",
    "busy": "running busy new local",
}
TONES = {word: tone for tone, words in _WORDS.items() for word in words.split()}
TONES |= {"not measured": "warn", "name not moved": "warn", "wrong engine": "bad"}
