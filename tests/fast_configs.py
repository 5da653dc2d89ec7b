"""Shortcuts for Hydra and OmegaConf, which otherwise take longer to compose a tiny run's config than to train it.

Every cache is keyed by content and hands out copies, so a test sees the config that it would see without them.
Tests that start a new interpreter compose without any shortcut.
"""

import io
from copy import deepcopy
from functools import cache

from hydra._internal import defaults_list
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from omegaconf import DictConfig, ListConfig, OmegaConf, _utils, base, grammar_parser


def speed_up(patch):
    parse = cache(grammar_parser.parse)  # parse trees are only read
    for module in (base, _utils):
        patch.setattr(module, "parse", parse)
    for container in (DictConfig, ListConfig):
        patch.setattr(container, "__deepcopy__", lambda node, _memo: _copy(node, vars(node)["_parent"]))
    patch.setattr(OmegaConf, "load", _caching_files(OmegaConf.load))
    patch.setattr(defaults_list, "_create_interpolation_map", _only_if_needed(defaults_list._create_interpolation_map))
    merge = ConfigLoaderImpl._compose_config_from_defaults_list
    patch.setattr(ConfigLoaderImpl, merge.__name__, _caching_merges(merge))


def _copy(node, parent):
    """What OmegaConf's deep copy gives, without validating every node again."""
    copy, metadata = object.__new__(type(node)), object.__new__(type(node._metadata))
    vars(metadata).update(vars(node._metadata))
    metadata.flags = metadata.flags.copy()
    resolved = metadata.resolver_cache
    metadata.resolver_cache = deepcopy(resolved) if resolved else resolved.copy()
    fields = vars(copy)
    fields.update(vars(node), _metadata=metadata, _parent=parent, _flags_cache=None)
    if isinstance(content := fields.get("_content"), dict):
        fields["_content"] = {key: _copy(child, copy) for key, child in content.items()}
    elif isinstance(content, list):
        fields["_content"] = [_copy(child, copy) for child in content]
    return copy


def _caching_files(load):
    configs = {}

    def cached_load(file):
        if not isinstance(file, io.TextIOBase):  # Hydra passes open files
            return load(file)
        text = file.read()
        if text not in configs:
            file.seek(0)
            configs[text] = load(file)
        return deepcopy(configs[text])

    return cached_load


def _only_if_needed(create_map):
    """Hydra builds this map for every defaults list, and reads it only if the list has an interpolation."""

    def create(overrides, defaults, self_added):
        is_needed = any(each.is_interpolation() for each in defaults)
        return create_map(overrides, defaults, self_added) if is_needed else None

    return create


def _caching_merges(merge):
    configs = {}

    def cached_merge(loader, defaults, repo):
        key = tuple((each.config_path, each.package, repr(repo.load_config(each.config_path))) for each in defaults)
        if key not in configs:
            configs[key] = merge(loader, defaults, repo)
        return deepcopy(configs[key])

    return cached_merge
