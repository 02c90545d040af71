"""What the ranks of test_keras.py run."""

import contextlib
import os
import shutil

import pytest
import torch
from support import training
from support.ranks import start_jax

import ingest


def fit(data, folder, kind="plain", fails_at=None, save_freq=1, steps_per_execution=1, handed_as=None, **options):
    import keras

    from ingest.integrations.keras import BackupAndRestore, Dataset

    class Remembering(keras.layers.Layer):
        """Keeps the ids of each batch in a variable, which works inside a compiled step too."""

        def build(self, shape):
            self.ids = self.add_weight((60, rows), "zeros", "int32", trainable=False)
            self.count = self.add_weight((), "zeros", "int32", trainable=False)

        def call(self, ids, training=False):
            if training:
                is_next = keras.ops.equal(keras.ops.arange(60), self.count)[:, None]
                self.ids.assign(keras.ops.where(is_next, ids[None, :], self.ids.value))
                self.count.assign(self.count + 1)
            return keras.ops.cast(ids, "float32")[:, None] / 100

    class Failing(keras.callbacks.Callback):
        steps = 0

        def on_train_batch_begin(self, batch, logs=None):
            if self.steps == fails_at:
                raise InterruptedError

        def on_train_batch_end(self, batch, logs=None):
            self.steps += steps_per_execution

    distribution = keras.distribution.distribution()
    rows = training.BATCH * (distribution.num_processes if distribution else 1)
    last = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((), dtype="int32"), memory := Remembering(), last])
    model.compile("sgd", "mse", steps_per_execution=steps_per_execution)
    stream = training.batches(data, kind).map(lambda batch: (batch["id"].astype("int32"), batch["y"]))
    dataset = Dataset(stream)
    callbacks = [Failing(), BackupAndRestore(str(folder), dataset, save_freq=save_freq)]
    if handed_as == "with Keras's own backup":
        callbacks[1] = keras.callbacks.BackupAndRestore(str(folder))
    elif handed_as == "loader":
        dataset, callbacks = torch.utils.data.DataLoader(stream.torch(), batch_size=None), []
    with contextlib.suppress(InterruptedError):
        model.fit(dataset, **{"epochs": training.EPOCHS} | options, callbacks=callbacks, verbose=0)
    # The backup holds these variables too, so this is the log of all the runs so far.
    log = keras.ops.convert_to_numpy(memory.ids)[: int(keras.ops.convert_to_numpy(memory.count))].tolist()
    return training.outcome(log, stream)


def fit_in_stages(data, folder, stages, **options):
    """Runs that each fail after so many steps, and are resumed by the next. The last runs to the end."""
    shutil.rmtree(folder, ignore_errors=True)
    return [fit(data, folder, fails_at=steps, **options) for steps in (*stages, None)]


def on_one_process(backend, data, folder, runs):
    os.environ["KERAS_BACKEND"] = backend
    return {name: fit_in_stages(data, folder / "backup", **options) for name, options in runs.items()}


def resumed_with_metadata(data, folder, steps, metadata):
    os.environ["KERAS_BACKEND"] = "torch"
    fit(data, folder, fails_at=steps)
    shutil.copy(metadata, folder / "training_metadata.json")
    return fit(data, folder)["log"]


def on_jax_processes(rank, count, meeting_place, data, folder, stages):
    os.environ["KERAS_BACKEND"] = "jax"
    start_jax(rank, count, meeting_place)
    import keras

    keras.distribution.set_distribution(keras.distribution.DataParallel())
    with pytest.raises(ValueError, match="auto_shard_dataset"):
        fit(data, folder, handed_as="loader")
    return fit_in_stages(data, folder / str(rank), stages)


def other_uses(data):
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    from ingest.integrations.keras import Dataset

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile(keras.optimizers.SGD(0.0), "mae")
    rows = training.shuffled(data)
    pairs = Dataset(rows.batch(10).map(lambda batch: (batch["x"], 0 * batch["y"])))
    predicted = model.predict(Dataset(rows.batch(10).map(lambda batch: batch["x"])), verbose=0)

    # Epochs of this stream grow and shrink, and Keras must not cut one to the length of the first.
    def build():
        kept = rows.filter(lambda row, rng: rng.random() < 0.2)
        return kept.batch(1).map(lambda batch: (batch["x"], batch["y"]))

    steps, stream = [], build()
    counting = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: steps.append(int(model.optimizer.iterations)))
    history = model.fit(
        Dataset(stream), epochs=5, initial_epoch=1, validation_data=pairs, callbacks=[counting], verbose=0
    )
    lengths = [len(list(build().epoch(epoch))) for epoch in range(1, 5)]
    return sorted(predicted[:, 0].tolist()), history.history["val_loss"], steps, lengths


def wrong_ways(data):
    """The error of each."""
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    from ingest.integrations.keras import Dataset

    def pairs():
        return training.shuffled(data).shard().batch(8).map(lambda batch: (batch["x"], batch["y"]))

    def error_of(*data, **options):
        with pytest.raises(ingest.UsageError) as caught:
            model.fit(*data, **options, verbose=0)
        return str(caught.value)

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    # These two uses of an iterator are right.
    model.fit(iter(pairs().numpy()), shuffle=False, verbose=0)
    model.fit(iter(pairs().repeat().numpy()), epochs=2, steps_per_epoch=2, shuffle=False, verbose=0)
    return {
        "an iterator": error_of(iter(pairs().numpy()), epochs=2, shuffle=False),
        "an iterator to validate": error_of(Dataset(pairs()), epochs=2, validation_data=iter(pairs().numpy())),
        "class weights": error_of(Dataset(pairs()), class_weight={0: 1.0}),
    }
