"""Training a study's networks again, where their files are missing or damaged."""

import logging

from optuna.trial import FrozenTrial

from autoctr import devices
from autoctr.data.read.table import OnProgress
from autoctr.errors import Damaged
from autoctr.files import remove
from autoctr.serving.frozen import Member
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.standing import Standing, numbers
from autoctr.training.feed import DeviceData
from autoctr.training.retrain import refit_member, train_member
from autoctr.training.trainer import Trained

logger = logging.getLogger(__name__)


def restore_lost_weights(folder: StudyFolder, on_progress: OnProgress) -> None:
    """Those of the finalists and of the winner. For the process that holds the folder's lock."""
    known = trials.read(folder)
    members = _winners_networks(folder)
    need_weights = set(numbers(Standing(known).finalists))
    need_weights |= {member.trial_number for member in members if not member.refit}
    need_logits = need_weights | {member.trial_number for member in members}

    for number in sorted(need_logits):
        try:
            folder.valid_logits(number)
            if number in need_weights:
                folder.read_weights(number)
        except Damaged as damage:
            logger.warning("%s is damaged (%s), so its trial is trained again.", damage.path, damage.cause)
            trained = train_again(folder, known[number], on_progress)
            folder.keep(number, trained.weights, trained.logits.numpy())

    for member in members:
        if member.refit and not folder.final.has_weights(member):
            logger.warning("%s is damaged, so it is trained again.", folder.final.weights(member))
            folder.final.keep_weights(member, refit_member(member, folder.encoded_log, on_progress))


def train_again(folder: StudyFolder, trial: FrozenTrial, on_progress: OnProgress) -> Trained:
    data = DeviceData(folder.encoded_log.dataset().without_test(), devices.best())
    return train_member(trials.member(trial), data, repeats=True, on_progress=on_progress)


def _winners_networks(folder: StudyFolder) -> tuple[Member, ...]:
    try:
        lineup = folder.final.finished
    except Damaged as damage:
        logger.warning("%s is damaged (%s), so the winner is chosen again.", damage.path, damage.cause)
        remove(damage.path)
        return ()
    return lineup.networks if lineup else ()
