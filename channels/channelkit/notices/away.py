"""The notices about away mode itself. Call each function inside `Store.commit`.

In away mode, the turns that are typed at a session's terminal are also sent to one approver's private chat, the away
chat.
"""

from channelkit.notices.owing import owe
from channelkit.sessions.session import AwayChat, Session
from channelkit.store.notices import subject_for_session
from channelkit.store.store import Store

_ON = "away_on"
_UNCONFIRMED = "away_unconfirmed"
_CONFIG_ERROR = "away_in_doubt"


def start_afresh(store: Store, session: Session) -> None:
    """Forgets what the away chat has been told, so that it is told again when away mode is next turned on."""
    store.notices.forget([subject_for_session(session.seq)], (_ON, _UNCONFIRMED, _CONFIG_ERROR))


def is_on(store: Store, session: Session, away: AwayChat) -> None:
    text = (
        f"Away mode is on for the session “{session.name}”. "
        "Progress, questions and answers from its terminal come here until /back."
    )
    if not session.saved.has_hooks:
        text += " It has sent no hook yet, and nothing can come here without hooks. `channelkit setup` adds them."
    # The user has only just asked for this, so it makes a sound only if it has a warning.
    subject = subject_for_session(session.seq)
    owe(store, _ON, away.chat_id, text, subject=subject, session=session.seq, silent=session.saved.has_hooks)


def channel_seems_off(store: Store, session: Session, away: AwayChat) -> None:
    text = (
        f"The channel of the session “{session.name}” seems to be off: it showed no sign of a test event. "
        "Nothing will come here until it does. Run `channelkit doctor` to find out why."
    )
    owe(store, _UNCONFIRMED, away.chat_id, text, subject=subject_for_session(session.seq), session=session.seq)


def follow_config_error(store: Store, session: Session, away: AwayChat, config_error: str) -> None:
    """Tells the away chat, once, that a mistake in a file keeps the terminal's turns from it. An empty error resets
    that.
    """
    if config_error:
        text = f"Nothing from the terminal can come here until this is fixed: {config_error}."
        owe(store, _CONFIG_ERROR, away.chat_id, text, subject=subject_for_session(session.seq))
    else:
        store.notices.forget([subject_for_session(session.seq)], [_CONFIG_ERROR])


def has_moved(store: Store, session: Session, earlier: AwayChat) -> None:
    _owe_last_words(store, session, earlier, f"Away mode for the session “{session.name}” has moved to another chat.")


def is_off(store: Store, session: Session, away: AwayChat) -> None:
    text = f"Away mode is off for the session “{session.name}”: what happens at its terminal is no longer sent here."
    _owe_last_words(store, session, away, text)


def session_has_ended(store: Store, session: Session, away: AwayChat) -> None:
    _owe_last_words(store, session, away, f"The session “{session.name}” has ended, so away mode is off.")


def _owe_last_words(store: Store, session: Session, away: AwayChat, text: str) -> None:
    owe(store, "away_off", away.chat_id, text, session=session.seq)
