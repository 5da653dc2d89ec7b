"""Caches for Hydra and OmegaConf, which otherwise take longer to compose a tiny run's config than it takes to train.

Every cache is keyed by content, and copies whatever Hydra may change. So a test sees the config that it would see
without them. Tests that start a new interpreter compose without these caches.
"""

import io
import pickle
from copy import deepcopy
from functools import cache

from hydra._internal import defaults_list
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from omegaconf import OmegaConf, _utils, base, grammar_parser


def speed_up(patch):
    parse = cache(grammar_parser.parse)  # parse trees are only read
    for module in (base, _utils):
        patch.setattr(module, "parse", parse)
    patch.setattr(base.Metadata, "__deepcopy__", _copy_metadata, raising=False)
    patch.setattr(OmegaConf, "load", _caching_files(OmegaConf.load))
    patch.setattr(defaults_list, "_create_interpolation_map", _caching_maps(defaults_list._create_interpolation_map))
    merge = ConfigLoaderImpl._compose_config_from_defaults_list
    patch.setattr(ConfigLoaderImpl, merge.__name__, _caching_merges(merge))


def _copy_metadata(metadata, _memo):
    """A node's metadata holds types and strings, which need no copy, and two dictionaries, which do."""
    cached = deepcopy(metadata.resolver_cache) if metadata.resolver_cache else metadata.resolver_cache.copy()
    copy = object.__new__(type(metadata))
    vars(copy).update(vars(metadata), flags=metadata.flags.copy(), resolver_cache=cached)
    return copy


def _caching_files(load):
    pickles = {}

    def cached_load(file):
        if not isinstance(file, io.TextIOBase):  # Hydra passes open files
            return load(file)
        text = file.read()
        if text not in pickles:
            file.seek(0)
            pickles[text] = pickle.dumps(load(file))
        return pickle.loads(pickles[text])

    return cached_load


def _caching_maps(create):
    maps = {}

    def cached_create(overrides, defaults, self_added):
        key = repr((overrides.known_choices, [vars(each) for each in defaults], self_added))
        if key not in maps:
            maps[key] = create(overrides, defaults, self_added)
        return maps[key]

    return cached_create


def _caching_merges(merge):
    pickles = {}

    def cached_merge(loader, defaults, repo):
        key = tuple((each.config_path, each.package, repr(repo.load_config(each.config_path))) for each in defaults)
        if key not in pickles:
            pickles[key] = pickle.dumps(merge(loader, defaults, repo))
        return pickle.loads(pickles[key])

    return cached_merge
