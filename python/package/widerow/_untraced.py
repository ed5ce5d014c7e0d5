"""The native calls, hidden from `torch.compile`, for arrays that are not PyTorch's."""

import torch

from widerow import _arrays

apply = torch.compiler.disable(_arrays.apply)
add_rms_norm = torch.compiler.disable(_arrays.add_rms_norm)
divergence = torch.compiler.disable(_arrays.divergence)
filtered_scores = torch.compiler.disable(_arrays.filtered_scores)
mean_loss = torch.compiler.disable(_arrays.mean_loss)
sample = torch.compiler.disable(_arrays.sample)
scores = torch.compiler.disable(_arrays.scores)
