import pytest
import torch
from language_models import PROSE, TINY, float_tensors, save_checkpoint, seeded_model

from kraft.models.llm.flow import flow


@pytest.fixture(autouse=True, scope="package")
def one_thread():
    """Other test processes have the other cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(autouse=True)
def model_cache(tmp_path, monkeypatch):
    folder = tmp_path / "cache"
    monkeypatch.setattr("kraft.models.llm.cache.cache_folder", lambda: folder)
    monkeypatch.setenv("KRAFT_DEVICE", "cpu")
    return folder / "models"


@pytest.fixture(scope="session")
def tiny():
    return seeded_model()


@pytest.fixture(scope="session")
def reference():
    """Makes the float model that transformers builds from the same checkpoint."""
    from transformers import AutoConfig, AutoModelForCausalLM

    def build(config):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config))
        missing, unexpected = model.load_state_dict(float_tensors(config), strict=False)
        assert set(missing) <= {"lm_head.weight"} and not unexpected
        return model.eval()

    return build


@pytest.fixture(scope="session")
def reader(tiny, reference, tmp_path_factory):
    """The folder of a tiny model that knows PROSE by heart, and so beats the mixing engine."""
    config = TINY | {"max_position_embeddings": 1024}
    model = reference(config)
    tokens = torch.tensor([[0, *tiny.vocabulary.tokenise(flow(PROSE).text)]])
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimiser.step()
    tensors = {name: each.detach() for name, each in model.named_parameters()}
    return save_checkpoint(tmp_path_factory.mktemp("models") / "reader", config, tensors)
