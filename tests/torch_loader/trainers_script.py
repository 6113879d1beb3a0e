"""Runs on each rank: takes ofpipe's loaders through the trainers, and saves what the model saw."""

import os
import sys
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


class Numbered(ImageFolder):
    """Each sample's label is its number."""

    must_be_fast = True

    def __getitem__(self, index):
        image = self.loader(path := self.samples[index][0])
        if self.must_be_fast and path.endswith(".jpg") and "progressive" not in image.info:
            assert "_note" in vars(image), "the loader has lost its speed"
        return self.transform(image), index


def numbered(train):
    crop = transforms.RandomResizedCrop(8) if train else transforms.Resize((8, 8))
    return Numbered(FOLDER, transforms.Compose([crop, transforms.ToTensor()]))


def new_loader(train=True, **options):
    options.setdefault("shuffle", train)
    kind = ofpipe.DataLoader if Numbered.must_be_fast else torch.utils.data.DataLoader
    return kind(numbered(train), BATCH, num_workers=1, **options)


def as_with_torchs_loader(run, **options):
    ours, Numbered.must_be_fast = run(**options), False
    theirs, Numbered.must_be_fast = run(**options), True
    assert ours == theirs, options
    return ours


def noted(images, labels):
    return list(zip(labels.tolist(), images.flatten(1).sum(1).tolist(), strict=True))


def under_accelerate(shuffle=True, **configuration):
    torch.manual_seed(0)
    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**configuration))

    def prepared():
        torch.manual_seed(0)
        return accelerator.prepare(new_loader(shuffle=shuffle))

    loader = prepared()
    epochs = [[noted(*batch) for batch in loader] for _ in range(2)]
    loader = prepared()
    list(loader)
    resumed = [noted(*batch) for batch in accelerator.skip_first_batches(loader, 2)]
    own = new_loader(train=False)
    gathered = [accelerator.gather_for_metrics(labels) for _, labels in accelerator.prepare(own)]
    assert not Numbered.must_be_fast or own.stats.images >= 23 // RANKS
    return epochs, resumed, torch.cat(gathered).tolist()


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


def under_transformers():
    def run(checkpoint=None):
        arguments = transformers.TrainingArguments(
            OUT / "transformers",
            per_device_train_batch_size=BATCH,
            per_device_eval_batch_size=BATCH,
            num_train_epochs=2,
            save_steps=1 + 6 // RANKS,
            dataloader_num_workers=1,
            use_cpu=True,
            report_to=[],
            disable_tqdm=True,
            ddp_backend="gloo",
        )
        trainer = transformers.Trainer(
            model := Tiny(),
            arguments,
            data_collator=as_dict,
            train_dataset=numbered(True),
            eval_dataset=numbered(False),
            compute_metrics=lambda result: {"labels": result.label_ids.tolist()},
        )
        trainer.train(checkpoint)
        return model.seen, trainer.evaluate()["eval_labels"]

    ofpipe.enable()
    seen, labels = run()
    torch.distributed.barrier()
    resumed, _ = run(str(OUT / f"transformers/checkpoint-{1 + 6 // RANKS}"))
    ofpipe.disable()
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


early = early_image_loaders()
torch.distributed.init_process_group("gloo")
results = {
    "early": [torch.cat([batch[-1] for batch in loader]).tolist() for loader in early],
    "accelerate": as_with_torchs_loader(under_accelerate),
    "accelerate, in order": as_with_torchs_loader(under_accelerate, shuffle=False),
    "accelerate, seedable": as_with_torchs_loader(under_accelerate, use_seedable_sampler=True),
    "accelerate, split": as_with_torchs_loader(under_accelerate, split_batches=True),
    "transformers": under_transformers(),
    "lightning": under_lightning(in_hook=False),
    "lightning, in a hook": under_lightning(in_hook=True),
    "lightning, limited": with_limited_batches(),
}
torch.save(results, OUT / f"{RANK}.pt")
torch.distributed.barrier()
