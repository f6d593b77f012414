"""Loading a model's tokenizer and configuration, without its weights."""

from typing import Any

from msm_ab_tools.core.findings import MsmAbError, refusal, summarise_error
from msm_ab_tools.models.hub import has_file, make_load_error, refuse_if_hub_denies_file
from msm_ab_tools.models.source import ModelSource, parse_source
from msm_ab_tools.models.spec import LoadArguments
from msm_ab_tools.prompt.encoder import Encoder, make_encoder


def load_tokenizer(source: ModelSource, arguments: LoadArguments, config: Any = None) -> Any:
    """Load the tokenizer as it was saved. `config` is the model's, in case the folder has none."""
    from transformers import AutoTokenizer

    keywords = _make_from_pretrained_arguments(source, arguments)
    if arguments.add_bos_token is not None:
        keywords["add_bos_token"] = arguments.add_bos_token
    try:
        tokenizer = AutoTokenizer.from_pretrained(source.location, config=config, **keywords)
        has_own_class = type(tokenizer).__module__.startswith("transformers.models.")
        is_rebuilt = has_own_class and not arguments.gguf_file
        if is_rebuilt and has_file(source, "tokenizer.json", arguments.access):
            tokenizer = _reload_tokenizer_as_saved(tokenizer, keywords)
    except Exception as error:
        message = f"cannot load a tokenizer from it ({summarise_error(error)})"
        raise make_load_error("tokenizer-unavailable", message, str(source), error) from error
    if not tokenizer.chat_template:
        refuse_if_hub_denies_file(
            source, arguments.access, "chat_template.jinja", "tokenizer-unavailable"
        )
    # From a folder with a config alone, transformers makes a tokenizer that knows no words.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise refusal("tokenizer-unavailable", "it holds no tokenizer files", str(source))
    return tokenizer


def _reload_tokenizer_as_saved(rebuilt: Any, keywords: dict[str, Any]) -> Any:
    """Load tokenizer.json with its own rules for splitting text.

    A model-specific tokenizer class takes only the vocabulary from that file. The class's splitting
    rules can give other ids, which decode to the same text.
    """
    from transformers import TokenizersBackend

    saved = TokenizersBackend.from_pretrained(
        rebuilt.name_or_path, **rebuilt.special_tokens_map, **keywords
    )
    # Llama 2's tokenizer.json adds a space after every control token. With legacy=False the model's
    # own tokenizer class corrects that, so the class is kept.
    adds_spaces = "Prepend(" in repr(saved.backend_tokenizer.normalizer)
    return rebuilt if adds_spaces and not getattr(rebuilt, "legacy", True) else saved


def read_saved_config(source: ModelSource, arguments: LoadArguments) -> Any:
    """Return the raw contents of config.json, before transformers has interpreted them."""
    from transformers import PreTrainedConfig

    keywords = _make_from_pretrained_arguments(source, arguments) | {"trust_remote_code": None}
    return PreTrainedConfig.get_config_dict(source.location, **keywords)[0]


def load_config(source: ModelSource, arguments: LoadArguments) -> Any:
    from transformers import AutoConfig

    try:
        return AutoConfig.from_pretrained(
            source.location, **_make_from_pretrained_arguments(source, arguments)
        )
    except Exception as error:
        message = f"cannot load the model's configuration ({summarise_error(error)})"
        raise make_load_error("model-unavailable", message, str(source), error) from error


def load_encoder(text: str, arguments: LoadArguments) -> Encoder:
    """Load a tokenizer, with its model's context length if a model config is stored beside it."""
    source = arguments.apply_revision_and_subfolder(parse_source(text, "tokenizer-unavailable"))
    tokenizer = load_tokenizer(source, arguments)
    try:
        config = load_config(source, arguments)
    except MsmAbError:  # A folder or repository may hold only a tokenizer.
        config = None
    return make_encoder(tokenizer, config, arguments.max_length, arguments.add_bos_token)


def _make_from_pretrained_arguments(
    source: ModelSource, arguments: LoadArguments
) -> dict[str, Any]:
    """Return the keyword arguments that `from_pretrained` needs to find the source's files."""
    place = {"subfolder": source.subfolder, "revision": source.revision}
    return place | {"gguf_file": arguments.gguf_file} | vars(arguments.access)
