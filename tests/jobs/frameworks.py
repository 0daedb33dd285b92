"""Real PyTorch, Transformers and Lightning jobs, on the CPU and with their default settings.

The first argument names the job. It waits for the file `go` before it trains.
"""

import os
import sys
import time
from pathlib import Path

import torch

STEPS = 200


def wait_for(name):
    while not Path(name).exists():
        time.sleep(0.05)


def loop(model, at_step=lambda step: None):
    """As most scripts do, it reports every tenth step from 0, and so never the last."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    wait_for("go")
    for step in range(STEPS):
        loss = model(torch.randn(8, 8)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0 and os.environ.get("RANK", "0") == "0":
            print(f"step {step}/{STEPS} loss={loss.item():.4f}")
        at_step(step)


def pytorch():
    loop(torch.nn.Linear(8, 1))


def pytorch_fails_to_save():
    model = torch.nn.Linear(8, 1)
    loop(model)
    torch.save(model.state_dict(), "missing/model.pt")


def ranks(at_step):
    torch.distributed.init_process_group("gloo")
    loop(torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1)), at_step)


def ranks_lose_one():
    def at_step(step):
        if step == 50 and os.environ["RANK"] == "1":
            torch.ones(2, 3) @ torch.ones(4, 5)

    ranks(at_step)


def pause(step):
    if step == 20:
        Path("paused").touch()
        wait_for("never")


def ranks_pause():
    ranks(pause)


def trainer(at_step, **length):
    import transformers as hf

    class Hook(hf.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop |= bool(at_step(state.global_step))

    config = hf.GPT2Config(vocab_size=64, n_positions=16, n_embd=16, n_layer=1, n_head=2)
    tokens = [(torch.arange(16) + row) % 64 for row in range(1024)]
    rows = [{"input_ids": row, "labels": row} for row in tokens]
    options = hf.TrainingArguments("out", logging_steps=5, **length)
    job = hf.Trainer(hf.GPT2LMHeadModel(config), options, train_dataset=rows, callbacks=[Hook()])
    wait_for("go")
    job.train()


def transformers():
    """It ends a third of the way through its first epoch."""
    trainer(lambda step: False, max_steps=40)


def transformers_stops_early():
    trainer(lambda step: step == 20, num_train_epochs=3)


def transformers_pauses():
    trainer(pause, max_steps=40)


def fit(at_step):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(8, 1)

        def training_step(self, batch, _):
            at_step(self.global_step)
            loss = self.layer(batch).square().mean()
            self.log("train_loss", loss)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    job = lightning.Trainer(max_epochs=3)
    wait_for("go")
    job.fit(Model(), torch.utils.data.DataLoader(torch.randn(400, 8), batch_size=8))


def lightning():
    fit(lambda step: None)


def lightning_runs_out_of_memory():
    fit(lambda step: torch.empty(1 << 50) if step == 70 else None)


def rank_awaits_its_peer():
    store = torch.distributed.TCPStore("127.0.0.1", 0, 2, is_master=True, wait_for_workers=False)
    open("listening", "w").close()
    store.get("peer")


globals()[sys.argv[1]]()
