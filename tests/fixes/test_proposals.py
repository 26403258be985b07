"""Faults for which the nearest edit would run and be wrong."""

import pytest

HEAD = "import torch\nfrom torch import nn\nimport torch.nn.functional as F\n"
CLEAR = "    optimizer.zero_grad()\n"
BACKWARD = "    model(torch.ones(3)).backward()\n"
STEP = "    optimizer.step()\n"
EVERY_OTHER = "    if index % 2:\n    " + STEP


def test_an_intermediate_gradient_is_kept_without_cutting_off_the_leaf(recorded):
    code = HEAD + (
        "x = torch.ones(3, requires_grad=True)\n"
        "y = x * 2\n"
        "y.square().sum().backward()\n"
        "print(x.grad, y.grad)\n"
    )
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.code == code.replace("* 2\n", "* 2\ny.retain_grad()\n")


def test_only_whole_numbers_are_cast_to_class_labels(recorded):
    code = HEAD + "labels = 4 * torch.tensor([0.25, 0.5])\nF.nll_loss(torch.ones(2, 4), labels)\n"
    assert "(4 * torch.tensor([0.25, 0.5])).long()" in recorded(code, fix=True).findings[0].fix.code
    assert recorded(code.replace("0.25", "0.3"), fix=True).findings[0].fix is None


def test_labels_with_a_fraction_between_whole_extremes_are_not_cast(recorded):
    code = HEAD + "F.nll_loss(torch.ones(3, 4), torch.tensor([0.0, 0.7, 2.0]))\n"
    finding = recorded(code, fix=True).findings[0]
    assert finding.fix is None and "not whole numbers" in finding.explanation


def test_one_element_of_a_weight_is_not_frozen_to_mend_a_second_backward(recorded):
    code = HEAD + (
        "raw = torch.zeros(2, requires_grad=True)\n"
        "optimizer = torch.optim.SGD([raw], lr=0.1)\n"
        "scale = raw[0].exp()\n"
        "for step in range(3):\n"
        "    optimizer.zero_grad()\n"
        "    (scale * raw[1].exp() - 3).square().backward()\n"
        "    optimizer.step()\n"
    )
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.verified and "+    scale = raw[0].exp()" in fix.diff and "no_grad" not in fix.code


def test_a_second_loss_is_cut_off_only_from_weights_that_have_had_their_step(recorded):
    code = HEAD + (
        "body, head = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), nn.Linear(3, 1)\n"
        "first, second = (torch.optim.SGD(m.parameters(), lr=0.1) for m in (body, head))\n"
        "for step in range(3):\n"
        "    features = body(torch.randn(4, 3))\n"
        "    first.zero_grad()\n"
        "    features.square().mean().backward()\n"
        "    first.step()\n"
        "    second.zero_grad()\n"
        "    head(features).square().mean().backward()\n"
        "    second.step()\n"
    )
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.verified and "head(features.detach())" in fix.code
    fix = recorded(code + "    first.step()\n", fix=True).findings[0].fix
    assert fix is None or "detach" not in fix.code


def test_a_value_for_each_row_that_is_used_twice_gets_its_axis_once(recorded):
    code = HEAD + (
        "share = torch.rand(9)[torch.arange(4)]\n"
        "print(share.sqrt() * torch.ones(4, 2) + (1 - share).sqrt() * torch.ones(4, 2))\n"
    )
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.verified and fix.code == code.replace("(4)]", "(4)].unsqueeze(-1)")


def test_retain_graph_is_taken_away_to_get_at_the_state_behind_it(recorded):
    code = HEAD + (
        "cell, hidden = nn.GRUCell(2, 4), torch.zeros(5, 4)\n"
        "optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)\n"
        "for step in range(4):\n"
        "    hidden = cell(torch.randn(5, 2), hidden)\n"
        "    optimizer.zero_grad()\n"
        "    hidden.square().mean().backward(retain_graph=True)\n"
        "    optimizer.step()\n"
    )
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.verified
    assert fix.code == code.replace("retain_graph=True", "") + "    hidden = hidden.detach()\n"


def test_a_critic_that_has_stepped_is_run_again_for_the_generator(recorded):
    code = HEAD + (
        "maker, critic = nn.Linear(2, 2), nn.Linear(2, 1)\n"
        "of_maker = torch.optim.SGD(maker.parameters(), lr=0.1)\n"
        "of_critic = torch.optim.SGD(critic.parameters(), lr=0.1)\n"
        "for noise in torch.randn(4, 8, 2):\n"
        "    score = critic(maker(noise))\n"
        "    critic_loss = F.softplus(score).mean()\n"
        "    maker_loss = F.softplus(-score).mean()\n"
        "    of_critic.zero_grad()\n"
        "    critic_loss.backward(retain_graph=True)\n"
        "    of_critic.step()\n"
        "    of_maker.zero_grad()\n"
        "    maker_loss.backward()\n"
        "    of_maker.step()\n"
    )
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.verified
    assert "of_critic.step()\n    score = critic(maker(noise))\n    maker_loss = " in fix.code


def test_the_gradients_of_inputs_are_not_divided_by_the_batch_size(recorded):
    code = HEAD + "x = torch.ones(4, 3, requires_grad=True)\nnn.Linear(3, 2)(x)[:, 0].backward()\n"
    assert recorded(code, fix=True).findings[0].fix.code.endswith("[:, 0].sum().backward()\n")


def test_zeros_do_not_hide_a_loop_that_stops_short(recorded):
    code = HEAD + (
        "rows = torch.empty(4, 3)\n"
        "for i in range(3):\n"
        "    rows[i] = torch.ones(3)\n"
        "nn.Linear(3, 1)(rows).sum().backward()\n"
    )
    finding = recorded(code, fix=True).findings[0]
    assert (finding.code, finding.fix) == ("uninitialized-tensor", None)


def test_pixels_are_scaled_as_they_are_converted(recorded):
    code = HEAD + "nn.Linear(2, 1)(torch.tensor([0, 250], dtype=torch.uint8))\n"
    assert "uint8).float() / 255)" in recorded(code, fix=True).findings[0].fix.code


def test_an_old_policy_is_not_computed_again(recorded):
    code = HEAD + (
        "policy, states = nn.Linear(3, 1), torch.randn(8, 3)\n"
        "optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)\n"
        "old = policy(states).exp()\n"
        "for epoch in range(3):\n"
        "    loss = (policy(states).exp() / old).mean() + policy.weight.square().sum()\n"
        "    optimizer.zero_grad()\n"
        "    loss.backward()\n"
        "    optimizer.step()\n"
    )
    assert "with torch.no_grad():\n    old = " in recorded(code, fix=True).findings[0].fix.code


def test_an_action_that_a_critic_judges_is_drawn_with_its_gradient(recorded):
    code = HEAD + (
        "actor, critic = nn.Linear(3, 1), nn.Linear(1, 1)\n"
        "policy = torch.distributions.Normal(actor(torch.randn(8, 3)), 1)\n"
        "action = policy.sample()\n"
        "(0.2 * policy.log_prob(action) - critic(action)).mean().backward()\n"
    )
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.verified and fix.code == code.replace(".sample", ".rsample")


def test_scores_that_are_compared_with_a_half_become_probabilities(recorded):
    code = HEAD + (
        "model, x = nn.Sequential(nn.Linear(3, 1)), torch.randn(64, 3)\n"
        "nn.BCELoss()(model(x), torch.ones(64, 1)).backward()\n"
    )
    assert recorded(code, fix=True).findings[0].fix.code == code.replace("BCE", "BCEWithLogits")
    code += "print((model(x) > 0.5).sum())\n"
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.verified and fix.code == code.replace("(3, 1))", "(3, 1), nn.Sigmoid())")


def test_lengths_go_to_the_cpu_and_a_layer_of_forward_goes_to_the_constructor(recorded):
    code = HEAD + (
        "class Net(nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "    def forward(self, x, sizes):\n"
        "        x = nn.utils.rnn.pack_padded_sequence(x, batch_first=True, lengths=sizes).data\n"
        "        return nn.BatchNorm1d(x.size(1))(x)\n"
        "Net().cuda()(torch.randn(2, 3, 4).cuda(), torch.tensor([3, 2]).cuda())\n"
    )
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.verified and "lengths=sizes.cpu()" in fix.code
    assert "__init__()\n        self.batchnorm1d = nn.BatchNorm1d(4)\n" in fix.code


def test_a_tensor_is_detached_for_numpy_only_if_no_loss_needs_it(recorded):
    code = HEAD + "out = nn.Linear(3, 1)(torch.ones(2, 3))\nextra = out.numpy().clip(0).max()\n"
    assert "out.detach().numpy()" in recorded(code, fix=True).findings[0].fix.code
    fix = recorded(code + "(out.sum() + extra).backward()\n", fix=True).findings[0].fix
    assert fix is None or "detach" not in fix.code


def test_a_weight_that_is_scaled_as_it_is_made_is_not_frozen(recorded):
    code = HEAD + (
        "model = nn.Linear(3, 1)\n"
        "model.shift = nn.Parameter(torch.ones(1)) * 0.1\n"
        "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
        "for step in range(2):\n"
        "    optimizer.zero_grad()\n"
        "    (model(torch.ones(3)) + model.shift).square().backward()\n"
        "    optimizer.step()\n"
    )
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.verified and fix.code == code.replace("(1)) * 0.1", "(1) * 0.1)")


@pytest.mark.parametrize(
    ("ending", "mended"),
    [
        (CLEAR + BACKWARD + STEP[4:], CLEAR + BACKWARD + STEP),
        (CLEAR + BACKWARD + EVERY_OTHER, BACKWARD + EVERY_OTHER + "    " + CLEAR),
    ],
)
def test_no_batch_is_erased_before_a_step_applies_it(recorded, ending, mended):
    code = HEAD + (
        "model = nn.Linear(3, 1)\n"
        "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
        "for index in range(4):\n"
    )
    fix = recorded(code + ending, fix=True).findings[0].fix
    assert fix.verified and fix.code == code + mended


def test_an_empty_optimizer_is_traced_to_a_plain_list(recorded):
    code = HEAD + (
        "class Net(nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.sizes = [3, 1]\n"
        "        self.layers = [nn.Linear(3, 1)]\n"
        "torch.optim.SGD(Net().parameters(), lr=0.1)\n"
    )
    fix = recorded(code, fix=True).findings[0].fix
    assert fix.code == code.replace("[nn.Linear(3, 1)]", "nn.ModuleList([nn.Linear(3, 1)])")


def test_tensors_are_joined_along_the_dimension_in_which_they_differ(recorded):
    code = HEAD + "torch.cat([torch.ones(4, 3), torch.ones(4, 2)])\n"
    assert recorded(code, fix=True).findings[0].fix.code == code.replace("])", "], dim=1)")


def test_the_zeros_of_a_rectifier_are_not_clamped_away(recorded):
    code = HEAD + "torch.tensor([-1.0, 1.0], requires_grad=True).relu().log().sum().backward()\n"
    finding = recorded(code, fix=True).findings[0]
    assert (finding.code, finding.fix) == ("nan-forward", None)


def test_a_constant_column_is_not_divided_by_zero_in_numpy(recorded):
    code = HEAD + (
        "import numpy as np\n"
        "rows = np.array([[1, 0], [1, 2]], dtype='float32')\n"
        "rows = (rows - rows.mean(0)) / rows.std(0)\n"
        "nn.Linear(2, 1)(torch.from_numpy(rows)).sum().backward()\n"
    )
    assert "/ (rows.std(0) + 1e-8)" in recorded(code, fix=True).findings[0].fix.code
