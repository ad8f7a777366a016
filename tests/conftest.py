import gc
import os

# Before torch loads. One thread a process, since tests run side by side.
os.environ |= {"OMP_NUM_THREADS": "1", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
for name in ("WANDB_API_KEY", "HYDRA_FULL_ERROR"):
    os.environ.pop(name, None)

gc.set_threshold(100_000)  # as the command line does, for quicker imports

import pytest  # noqa: E402
import stand_in  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402
from product import train, write_images  # noqa: E402

from tailfocus.cuda_graph import captured_step, obstacles, optimizers  # noqa: E402
from tailfocus.data.cache_folder import cache_folder  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["TAILFOCUS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True, scope="module")
def _quick_garbage_collection():
    """Folds, sweeps and captures collect garbage. That takes a second if it searches all that was imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_folder_and_device(tmp_path, monkeypatch, request):
    if not request.node.get_closest_marker("gpu"):  # the others compare bit for bit with a CPU's results
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture
def blank_charts(monkeypatch):
    """For tests of training. A report's charts are still made, but not drawn, which is a third of a short run."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def use_stand_in(monkeypatch):
    """Call it to let the CPU capture. It returns the class whose `replays` counts them."""

    def use(capture=stand_in.capture):
        monkeypatch.setattr(obstacles, "GRAPH_DEVICES", ("cpu",))
        monkeypatch.setattr(optimizers, "RATE_DTYPE", torch.float64)  # a plain run's rate is a Python float
        monkeypatch.setattr(captured_step.CapturedStep, "_capture", capture)
        monkeypatch.setattr(stand_in.RecordedGraph, "replays", 0)
        return stand_in.RecordedGraph

    return use


@pytest.fixture(scope="session")
def tiny_backbones(_own_cache):
    """Seeded weights for two of timm's smallest models, where a user without a network would put them."""
    import timm
    from safetensors.torch import save_file

    folder = cache_folder() / "weights"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("test_vit", "test_resnet"):
        torch.manual_seed(0)
        weights = timm.create_model(name).state_dict()
        save_file(weights, folder / f"{name}.safetensors")
    return folder


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory):
    """Shared, so not to be changed."""
    return train(tmp_path_factory.mktemp("digits") / "run", "trainer.max_epochs=4")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    write_images(root / "train", {"blue": 40, "green": 20, "red": 8})
    write_images(root / "test", {"blue": 6, "green": 6, "red": 6}, seed=1)
    return root


@pytest.fixture(scope="session")
def photos_run(tmp_path_factory, photos):
    folder = tmp_path_factory.mktemp("photos_run") / "run"
    return train(folder, "data=folder", f"data.root={photos}", "data.size=16", "data.batch_size=16")
