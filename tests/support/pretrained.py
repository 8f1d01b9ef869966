"""Tiny transformers models with seeded weights, saved as ``save_pretrained`` does."""

import torch
import transformers

SMALL = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}
SMALL |= {"num_attention_heads": 2, "vocab_size": 50}
LLAMA = SMALL | {"num_key_value_heads": 1, "num_hidden_layers": 2}
T5 = {"vocab_size": 50, "d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2}
T5 |= {"decoder_start_token_id": 0}


def saved(folder, class_name, **settings):
    """The model, after saving it in ``folder``. Its weights are large enough to matter."""
    torch.manual_seed(0)
    model_class = getattr(transformers, class_name)
    model = model_class(model_class.config_class(**settings)).eval()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim > 1:
                weight.normal_(0, weight[0].numel() ** -0.5)
    model.save_pretrained(folder)
    return model
