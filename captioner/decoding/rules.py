"""What a caption may be. Each rule lowers the log-probabilities of some next tokens, in place.

No rule branches on a tensor's value, so an exported file is made of these very functions.
"""

import zlib
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from captioner.decoding.options import LAST_RESORT
from captioner.model.language import Language
from captioner.text.vocabulary import END, MAX_CAPTION_TOKENS

SAID_TWICE = -30.0  # In log-probability: paid only if the least length leaves no other word.


class TokenKinds(NamedTuple):
    """What the rules need to know about the vocabulary."""

    unwritable: Tensor  # The ids that no caption holds, such as start tokens.
    starts_word: Tensor  # (words,)
    letters: Tensor  # (words,): a hash of a token's letters, or 0 for punctuation and marks
    repeat_cost: Tensor  # (words,)
    spare_tokens: Tensor  # How many more tokens than words a caption may have.

    @staticmethod
    @lru_cache(maxsize=4)
    def of(language: Language, device: torch.device) -> "TokenKinds":
        vocabulary, ids = language.vocabulary, range(len(language.vocabulary))
        starts = torch.tensor([vocabulary.starts_word(index) and vocabulary.can_write(index) for index in ids])
        letters = torch.tensor([zlib.crc32(vocabulary.letters(index).encode()) for index in ids])
        repeat_cost = SAID_TWICE * (starts & (letters > 0))
        repeat_cost[list(ids if language.repeatable is None else language.repeatable)] = 0
        unwritable = torch.tensor([index for index in ids if index != END and not vocabulary.can_write(index)])
        kinds = (unwritable, starts, letters, repeat_cost, torch.tensor(language.spare_tokens))
        return TokenKinds(*(kind.to(device) for kind in kinds))


class Limits(NamedTuple):
    """What the user asked for. The lengths count the words after the opening."""

    opening: Tensor  # The start token, then the prefix.
    min_length: Tensor
    max_length: Tensor
    no_repeat_ngram: Tensor


def forbid_special_tokens(scores: Tensor, kinds: TokenKinds) -> None:
    """Training calls this too, on logits, where it imitates a search."""
    scores.index_fill_(-1, kinds.unwritable, -torch.inf)


def keep_to_the_length(log_probabilities: Tensor, tokens: Tensor, kinds: TokenKinds, limits: Limits) -> None:
    """At the greatest length only END is left, so that even a model that never stops gives its best caption."""
    position = torch.arange(tokens.shape[2], device=tokens.device)
    is_own = position >= limits.opening.shape[0]
    words = (kinds.starts_word[tokens] & is_own).sum(2, keepdim=True)  # (images, width, 1)
    has_room = position[-1] < MAX_CAPTION_TOKENS
    may_start = has_room & (words < limits.max_length)
    # Nothing is joined to the prefix. Nor is anything joined to the last word only because no new word is allowed.
    is_unfinished = ~kinds.starts_word[log_probabilities.argmax(2, keepdim=True)]
    may_continue = has_room & (words > 0) & (may_start | is_unfinished) & (is_own.sum() - words < kinds.spare_tokens)
    start_cost, continue_cost = (torch.where(may, 0.0, -torch.inf) for may in (may_start, may_continue))
    end = log_probabilities[..., END : END + 1] + torch.where(words < limits.min_length, LAST_RESORT, 0.0)
    log_probabilities += torch.where(kinds.starts_word, start_cost, continue_cost)
    log_probabilities.scatter_(2, torch.full_like(words, END), end)


def say_nothing_twice(log_probabilities: Tensor, tokens: Tensor, kinds: TokenKinds, limits: Limits) -> None:
    """Do not repeat a word that the training captions hardly ever repeat: no "toilet next to a toilet"."""
    log_probabilities.scatter_add_(2, tokens, kinds.repeat_cost[tokens])


def repeat_no_ngram(log_probabilities: Tensor, tokens: Tensor, kinds: TokenKinds, limits: Limits) -> None:
    """Forbid each token that once ended a word, if it would end the same run of n words again.

    Words are compared by the sum of their tokens' hashes, which leaves out letter case and punctuation.
    """
    starts, letters = kinds.starts_word[tokens], kinds.letters[tokens]  # (images, width, time)
    word = starts.long().cumsum(2)  # The number of the word that each token is in.

    def words_before(number: Tensor) -> Tensor:
        """A hash of the n - 1 words before the word of each number."""
        distance = number.unsqueeze(3) - word.unsqueeze(2)
        return (letters.unsqueeze(2) * distance * ((distance > 0) & (distance < limits.no_repeat_ngram))).sum(3)

    whole_word = (letters.unsqueeze(2) * (word.unsqueeze(3) == word.unsqueeze(2))).sum(3)
    word_if_next = word[..., -1:] + starts  # Each token, if it came next, would start a word or go on with the last.
    whole_if_next = letters + whole_word[..., -1:] * ~starts
    would_repeat = (whole_if_next == whole_word) & (words_before(word_if_next) == words_before(word))
    would_repeat &= (letters > 0) & (word >= limits.no_repeat_ngram) & (limits.no_repeat_ngram > 0)
    log_probabilities.scatter_add_(2, tokens, torch.where(would_repeat, -torch.inf, 0.0))


RULES = (keep_to_the_length, say_nothing_twice, repeat_no_ngram)
