import math

import pytest
import torch

from autoctr.training import optimiser


def lookups(n_steps=30):
    torch.manual_seed(0)
    return [(torch.randint(0, 12, (3, 2)), torch.randn(3, 2, 4, dtype=torch.float64)) for _ in range(n_steps)]


def test_whole_table_is_adam_with_l2_in_the_loss():
    table = torch.randn(12, 4)
    expected = torch.nn.Parameter(table.clone())
    ours, theirs = optimiser.WholeTable(table, 0.01, 0.1), torch.optim.Adam([expected], 0.01)
    for ids, gradient in lookups():
        torch.testing.assert_close(ours.gather(ids), expected[ids])
        ours.scatter(gradient.float())
        theirs.zero_grad()
        ((expected[ids] * gradient).sum() + 0.1 / 2 * expected.square().sum()).backward()
        theirs.step()
    torch.testing.assert_close(table, expected.data)


@pytest.mark.parametrize("l2", [0, 0.05])
def test_touched_rows_match_a_loop_over_every_row(l2):
    table, rate = torch.randn(12, 4, dtype=torch.float64), 0.01
    expected, squares, visited = table.clone(), [0.0] * 12, [0] * 12
    ours = optimiser.TouchedRows(table, rate, l2)

    def deviation(row, count):
        return math.sqrt(squares[row] / (1 - 0.999 ** max(count, 1))) + 1e-8

    def catch_up(row, count):
        expected[row] *= math.exp(max(-(count - visited[row]) * rate * l2 / deviation(row, count), -30))
        squares[row] *= 0.999 ** (count - visited[row])

    for count, (ids, gradient) in enumerate(steps := lookups()):
        for row in ids.unique().tolist():
            catch_up(row, count)
        torch.testing.assert_close(ours.gather(ids), expected[ids], rtol=1e-3, atol=1e-5)
        ours.scatter(gradient)
        for row in ids.unique().tolist():
            total = gradient[ids == row].sum(0) + l2 * expected[row]
            squares[row] = 0.999 * squares[row] + 0.001 * float(total.square().mean())
            expected[row] -= rate * total / deviation(row, count + 1)
            visited[row] = count + 1
    ours.catch_up()
    for row in range(12):
        catch_up(row, len(steps))
    torch.testing.assert_close(table, expected, rtol=1e-3, atol=1e-5)
