import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)

    def training_step(self, batch, batch_idx):
        inputs, targets = batch
        return nn.functional.mse_loss(self.layer(inputs), targets)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


inputs = torch.randn(64, 4)
loader = DataLoader(TensorDataset(inputs, inputs.sum(1)), batch_size=16)
trainer = lightning.Trainer(max_epochs=5, logger=False, enable_checkpointing=False)
trainer.fit(Regressor(), loader)
