import pytest
import torch
import transformers
from helpers import kl
from torch import nn

from wcp import AdversarialLoss, VATLoss, WCPLoss

TOKENS = torch.tensor([[2, 5, 6, 7, 3], [2, 8, 3, 0, 0], [2, 9, 4, 3, 0]])
BATCH = {"input_ids": TOKENS, "attention_mask": (TOKENS != 0).long()}


def bert(head):
    config = transformers.BertConfig(
        vocab_size=10,
        intermediate_size=8,
        initializer_range=0.5,
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    return head(config).eval()


def test_tokens_are_perturbed_at_their_embeddings_and_padding_is_not():
    model = bert(transformers.BertForSequenceClassification)
    loss = VATLoss(0.4)
    step = loss.perturbation(model, **BATCH).inputs
    assert not step[TOKENS == 0].any()
    torch.testing.assert_close(step.flatten(1).norm(dim=1), torch.full((3,), 0.4))
    embedded = model.get_input_embeddings()(TOKENS) + step
    perturbed = model(inputs_embeds=embedded, attention_mask=BATCH["attention_mask"]).logits
    expected = kl(model(**BATCH).logits.detach(), perturbed)
    value = loss(model, BATCH)
    torch.testing.assert_close(value, expected)
    table = model.get_input_embeddings().weight
    torch.testing.assert_close(
        torch.autograd.grad(value, table), torch.autograd.grad(expected, table)
    )
    assert not any(module._forward_hooks for module in model.modules())


@pytest.mark.parametrize(
    "head", [transformers.BertForSequenceClassification, transformers.BertForTokenClassification]
)
def test_more_padding_changes_nothing(head):
    model = bert(head)
    padded = {k: nn.functional.pad(v, (0, 3)) for k, v in BATCH.items()}
    torch.testing.assert_close(WCPLoss()(model, **padded), WCPLoss()(model, **BATCH))


@pytest.mark.parametrize("loss", [WCPLoss(search="power", mask="spectral"), AdversarialLoss()])
def test_a_batch_may_carry_its_labels(loss):
    model = bert(transformers.BertForSequenceClassification).train()
    loss(model, **BATCH, labels=torch.tensor([0, 1, 0])).backward()
    assert model.get_input_embeddings().weight.grad.any()


def test_the_word_table_is_found_in_a_time_major_model():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.positions = nn.Embedding(50, 4)
            self.words = nn.Embedding(10, 4, padding_idx=0)
            self.rnn = nn.GRU(4, 4)
            self.out = nn.Linear(4, 2)

        def forward(self, tokens):
            positions = self.positions(torch.arange(tokens.shape[1]))[:, None]
            return self.out(self.rnn(positions + self.words(tokens.T))[1][0]), "extra"

    step = WCPLoss().perturbation(Reader(), TOKENS).inputs
    assert torch.equal(step.any(2), TOKENS != 0)


def test_integers_that_no_table_looks_up_get_a_remedy():
    model = nn.Sequential(nn.EmbeddingBag(10, 4), nn.Linear(4, 2))
    with pytest.raises(TypeError, match="epsilon=0"):
        WCPLoss()(model, TOKENS)
    assert WCPLoss(epsilon=0)(model, TOKENS) > 0


def test_an_encoder_upstream_of_any_argument_gets_its_gradient():
    encoder = nn.Linear(3, 3)
    model = nn.Bilinear(3, 3, 2)
    VATLoss()(model, torch.randn(5, 3), encoder(torch.randn(5, 3))).backward()
    assert encoder.weight.grad.any()
