"""Which settings a probe can obey. A probe is a run that fits its head and then trains for no epoch."""

from collections.abc import Iterable

from omegaconf import DictConfig

from tailfocus.config.options import primary, shipped
from tailfocus.config.settings import Config
from tailfocus.errors import BadInput

TRAINER_KEYS = ("max_epochs", "accelerator", "precision", "enable_progress_bar", "logger")  # those that apply
ELSEWHERE = "train some epochs with experiment=finetune, and add model.freeze=true to leave the backbone as it is"


def is_probe(config: Config) -> bool:
    """Whether the fitted head is all the training that there is."""
    return config["head"]["fit"] and config["trainer"]["max_epochs"] == 0


def starts_at_random(config: Config) -> bool:
    """Whether the backbone is known to have learned nothing yet. A class of the user's may load its own weights."""
    if config["init_from"]:
        return False
    model = config["model"]
    is_ours = model["_target_"].startswith("tailfocus.")
    return not model.get("pretrained", not is_ours)


def check_search(node: DictConfig, searched: Iterable[str]) -> None:
    """Refuse a search whose keys include a setting of the optimiser, where there is none."""
    impossible = [key for key in searched if key.startswith("optimizer.") and not node.get("optimizer")]
    if impossible:
        raise BadInput(f"a probe has no optimiser, so take {', '.join(impossible)} out of the search, in conf/sweep")


def check_probe(config: Config) -> None:
    """Refuse what can't apply to features that are computed once."""
    if starts_at_random(config):
        raise BadInput("a probe never changes its backbone, so that must be pretrained: name it with model.name")
    if config["loss"].get("detach_weight"):
        raise BadInput("loss.detach_weight=true follows a gradient that has no lowest loss for a probe to find")

    harmless = {"augment": shipped()["augment"]["none"], "sampling": shipped()["sampling"]["instance"]}
    groups = ("augment", "mixing", "sampling", "optimizer", "schedule", "callbacks")
    refused = [group for group in groups if config[group] and config[group] != harmless.get(group)]
    if config["weighting"] and config["weighting"].get("start"):
        refused.append("weighting.start")
    if config["model"].get("freeze") is False:
        refused.append("model.freeze=false")
    if config["compile"] is True:
        refused.append("compile")
    defaults = primary()["trainer"]
    changed = [key for key, value in config["trainer"].items() if value != defaults.get(key)]
    refused += [f"trainer.{key}" for key in changed if key not in TRAINER_KEYS]
    if refused:
        raise BadInput(
            f"with trainer.max_epochs=0 this is a probe, which only fits a head on cached features, so "
            f"{', '.join(refused)} can't apply; {ELSEWHERE}"
        )
