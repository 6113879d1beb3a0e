"""Runs on each rank: takes ofpipe's loaders through the trainers, and saves what the model saw."""

import os
import sys
import threading
import warnings
from pathlib import Path

import lightning
import torch
import transformers
from accelerate import Accelerator, DataLoaderConfiguration
from torch.utils.data import default_collate
from torchvision import transforms
from torchvision.datasets import ImageFolder

import ofpipe

FOLDER, OUT = sys.argv[1], Path(sys.argv[2])
RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
BATCH = 4
ImageFolder.__getitem__ = None  # so that only the core can have made a batch


def numbered(train):
    """Each sample's label is its number."""
    crop = transforms.RandomResizedCrop(8) if train else transforms.Resize((8, 8))
    dataset = ImageFolder(FOLDER, transforms.Compose([crop, transforms.ToTensor()]))
    dataset.samples = [(path, number) for number, (path, _) in enumerate(dataset.samples)]
    return dataset


def new_loader(train=True, **options):
    options.setdefault("shuffle", train)
    return ofpipe.DataLoader(numbered(train), BATCH, num_workers=1, **options)


def noted(images, labels):
    return list(zip(labels.tolist(), images.flatten(1).sum(1).tolist(), strict=True))


def under_accelerate(shuffle=True, **configuration):
    torch.manual_seed(0)
    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**configuration))
    threads = []

    def collate(samples):
        threads.append(threading.current_thread() is threading.main_thread())
        return default_collate(samples)

    def prepared():
        torch.manual_seed(0)
        return accelerator.prepare(new_loader(shuffle=shuffle, collate_fn=collate))

    loader = prepared()
    epochs = [[noted(*batch) for batch in loader] for _ in range(2)]
    loader = prepared()
    list(loader)
    resumed = [noted(*batch) for batch in accelerator.skip_first_batches(loader, 2)]
    evaluation = accelerator.prepare(new_loader(train=False))
    gathered = [accelerator.gather_for_metrics(labels) for _, labels in evaluation]
    in_main_thread = sum(threads) / len(threads)
    return epochs, resumed, torch.cat(gathered).tolist(), in_main_thread


class Tiny(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.seen = torch.nn.Linear(192, 23), []

    def forward(self, pixel_values, labels):
        if self.training:
            self.seen.append(noted(pixel_values, labels))
        logits = self.linear(pixel_values.flatten(1))
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def as_dict(samples):
    images, labels = default_collate(samples)
    return {"pixel_values": images, "labels": labels}


class FastTrainer(transformers.Trainer):
    def get_train_dataloader(self):
        return self.accelerator.prepare(new_loader(collate_fn=as_dict))


def under_transformers():
    def run(checkpoint=None):
        arguments = transformers.TrainingArguments(
            OUT / "transformers",
            per_device_train_batch_size=BATCH,
            per_device_eval_batch_size=BATCH,
            num_train_epochs=2,
            save_steps=1 + 6 // RANKS,
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
            ddp_backend="gloo",
        )
        trainer = FastTrainer(
            model := Tiny(),
            arguments,
            data_collator=as_dict,
            train_dataset=numbered(True),
            eval_dataset=new_loader(train=False).dataset,
            compute_metrics=lambda result: {"labels": result.label_ids.tolist()},
        )
        trainer.train(checkpoint)
        return model.seen, trainer.evaluate()["eval_labels"]

    seen, labels = run()
    torch.distributed.barrier()
    resumed, _ = run(str(OUT / f"transformers/checkpoint-{1 + 6 // RANKS}"))
    return [seen[: 6 // RANKS], seen[6 // RANKS :]], resumed, labels


class Module(lightning.LightningModule):
    def __init__(self, in_hook):
        super().__init__()
        self.tiny = Tiny()
        if in_hook:
            self.train_dataloader = lambda: new_loader()

    def training_step(self, batch):
        return self.tiny(*batch)["loss"]

    def predict_step(self, batch):
        return batch[1]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def under_lightning(in_hook):
    folder = OUT / f"lightning-{in_hook}"

    def new_trainer(**options):
        strategy = "ddp" if RANKS > 1 else "auto"
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        return lightning.Trainer(
            accelerator="cpu", strategy=strategy, devices=RANKS, max_epochs=2, **quiet, **options
        )

    def run(step=None):
        torch.manual_seed(0)
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            folder, "{step}", save_top_k=-1, every_n_train_steps=1
        )
        trainer = new_trainer(**{"enable_checkpointing": False} if step else {"callbacks": saver})
        checkpoint = step and folder / f"step={step}.ckpt"
        trainer.fit(
            module := Module(in_hook), None if in_hook else new_loader(), ckpt_path=checkpoint
        )
        return module.tiny.seen

    seen = run()
    predicted = new_trainer(enable_checkpointing=False).predict(Module(False), new_loader(False))
    epochs = [seen[: 6 // RANKS], seen[6 // RANKS :]]
    return epochs, run(1 + 6 // RANKS), torch.cat(predicted).tolist(), run(6 // RANKS)


def with_limited_batches():
    """Lightning ends these epochs early. Gives the number of steps after the first of them."""
    folder = OUT / "limited"
    saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, "last", every_n_train_steps=2)
    options = {"limit_train_batches": 2, "enable_progress_bar": False, "logger": False}
    options |= {"accelerator": "cpu", "strategy": "ddp" if RANKS > 1 else "auto", "devices": RANKS}
    lightning.Trainer(max_epochs=1, callbacks=saver, **options).fit(Module(False), new_loader())
    trainer = lightning.Trainer(max_epochs=2, enable_checkpointing=False, **options)
    trainer.fit(module := Module(False), new_loader(), ckpt_path=folder / "last.ckpt")
    return len(module.tiny.seen)


def early_image_loaders():
    """As in a script that is started once, and whose trainer starts the ranks."""
    announced = {name: os.environ.pop(name) for name in ("RANK", "WORLD_SIZE")}
    loaders = [
        ofpipe.ImageLoader(FOLDER, BATCH, 8, train, with_index=True, num_threads=1)
        for train in (True, False)
    ]
    os.environ.update(announced)
    return loaders


def with_warnings(loader):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        numbers = torch.cat([batch[-1] for batch in loader]).tolist()
    return numbers, [str(each.message) for each in caught]


early = early_image_loaders()
torch.distributed.init_process_group("gloo")
results = {
    "early": [with_warnings(loader) for loader in early],
    "accelerate": under_accelerate(),
    "accelerate, in order": under_accelerate(shuffle=False),
    "accelerate, seedable": under_accelerate(use_seedable_sampler=True),
    "accelerate, split": under_accelerate(split_batches=True),
    "transformers": under_transformers(),
    "lightning": under_lightning(in_hook=False),
    "lightning, in a hook": under_lightning(in_hook=True),
    "lightning, limited": with_limited_batches(),
}
torch.save(results, OUT / f"{RANK}.pt")
torch.distributed.barrier()
