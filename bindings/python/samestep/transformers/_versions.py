"""The methods of transformers and TRL that the trainers rely on, as they were when tested.

Many are private. One that has gone would leave its override uncalled, and the promise would be
broken silently.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Mapping
from types import ModuleType

from samestep.errors import MismatchError

# The minor versions that the tests run on.
TESTED = {"transformers": "5.27", "trl": "1.21"}

# Each method that is overridden or called, with its parameters after `self`.
TRAINER = {
    "_clip_grad_norm": "model",
    "_finalize_training": "trial num_train_samples start_time",
    "_get_collator_with_removed_columns": "data_collator description",
    "_get_grad_norm": "model grad_norm",
    "_get_learning_rate": "",
    "_get_num_items_in_batch": "batch_samples device",
    "_get_output_dir": "trial",
    "_get_train_sampler": "train_dataset",
    "_init_training_state": (
        "max_steps num_update_steps_per_epoch num_train_epochs resume_from_checkpoint trial"
    ),
    "_issue_warnings_after_load": "load_result",
    "_load_best_model": "",
    "_load_from_checkpoint": "resume_from_checkpoint model",
    "_load_optimizer_and_scheduler": "checkpoint",
    "_maybe_log_save_evaluate": (
        "tr_loss grad_norm model trial epoch ignore_keys_for_eval start_time learning_rate"
    ),
    "_prepare_for_training": "max_steps train_dataloader resume_from_checkpoint",
    "_push_from_checkpoint": "checkpoint_folder",
    "_remove_unused_columns": "dataset description",
    "_run_epoch": (
        "model epoch train_dataloader steps_in_epoch num_update_steps_per_epoch trial "
        "ignore_keys_for_eval start_time resume_from_checkpoint epochs_trained "
        "steps_trained_in_current_epoch"
    ),
    "_save_checkpoint": "model trial",
    "_set_signature_columns_if_needed": "",
    "_track_num_input_tokens": "inputs",
    "compute_loss": "model inputs return_outputs num_items_in_batch",
    "evaluation_loop": "dataloader description prediction_loss_only ignore_keys metric_key_prefix",
    "floating_point_ops": "inputs",
    "get_batch_samples": "epoch_iterator num_batches device",
    "get_eval_dataloader": "eval_dataset",
    "get_test_dataloader": "test_dataset",
    "get_total_train_batch_size": "args",
    "get_train_dataloader": "",
    "log": "logs start_time",
    "prediction_step": "model inputs prediction_loss_only ignore_keys",
    "set_initial_training_values": "args dataloader",
    "train": "resume_from_checkpoint trial ignore_keys_for_eval",
    "training_step": "model inputs num_items_in_batch",
}
SFT_TRAINER = {
    "_prepare_dataset": "dataset processing_class args packing formatting_func dataset_name",
    "compute_loss": "model inputs return_outputs num_items_in_batch",
}


def check(library: ModuleType, stock: type, methods: Mapping[str, str]) -> None:
    """Refuses a class whose methods have changed, and warns of a version that was not tested."""
    package = library.__name__
    advice = f'Samestep is tested with "{package}=={TESTED[package]}.*"'
    for name, parameters in methods.items():
        if change := _change(getattr(stock, name, None), parameters.split()):
            raise MismatchError(
                f"{stock.__name__}.{name} {change} in {package} {library.__version__}; {advice}"
            )
    if not library.__version__.startswith(f"{TESTED[package]}."):
        warnings.warn(f"this is {package} {library.__version__}, but {advice}", stacklevel=3)


def _change(method: object, expected: list[str]) -> str | None:
    if not callable(method):
        return "is gone"
    parameters = inspect.signature(method).parameters
    # Profilers and loggers wrap methods in ones that pass everything on.
    kinds = {each.kind for each in parameters.values()}
    if kinds >= {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}:
        return None
    found = list(parameters)[1:]
    if found != expected:
        return f"has changed from ({', '.join(expected)}) to ({', '.join(found)})"
    return None
