//! Loopy belief propagation on a grid of binary pixels.

/// Sweeps stop once no message changes by more than this factor, less one.
const SETTLED: f64 = 1e-3;
const MOST_SWEEPS: usize = 30;
/// Log-odds are cut here, so that a product of six odds stays finite.
const CERTAIN: f64 = 100.0;

/// The probability that each pixel is on. `field[i]` is the log-odds of pixel i with no neighbours, and
/// `coupling(i, j)` is what a neighbour j adds to it if that is on, and takes from it if off.
///
/// Messages are odds, and sweep along each of the four directions in turn, so a single row or column
/// is solved exactly.
pub fn marginals(field: &[f64], width: usize, coupling: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    let (len, odds) = (field.len(), |logarithm: f64| logarithm.clamp(-CERTAIN, CERTAIN).exp());
    let own: Vec<_> = field.iter().map(|&value| odds(value)).collect();
    // A link of 1 passes a message of 1, which cuts each row from the next.
    let across = (1..len).map(|i| if i % width == 0 { 1.0 } else { odds(coupling(i - 1, i)) }).collect();
    let links: [(usize, Vec<_>); 2] =
        [(1, across), (width, (width..len).map(|i| odds(coupling(i - width, i))).collect())];
    // From the left, the right, above and below.
    let mut incoming = vec![[1.0; 4]; len];
    for _ in 0..MOST_SWEEPS {
        let mut has_moved = false;
        for side in 0..4 {
            let (stride, links) = &links[side / 2];
            for turn in 0..links.len() {
                let edge = if side % 2 == 0 { turn } else { links.len() - 1 - turn };
                let (from, to) = if side % 2 == 0 { (edge, edge + stride) } else { (edge + stride, edge) };
                let cavity = own[from] * incoming[from][side ^ 2] * incoming[from][side ^ 3] * incoming[from][side];
                let message = (links[edge] * cavity + 1.0) / (cavity + links[edge]);
                has_moved |= (message - incoming[to][side]).abs() > SETTLED * message;
                incoming[to][side] = message;
            }
        }
        if !has_moved {
            break;
        }
    }
    own.iter()
        .zip(&incoming)
        .map(|(own, incoming)| 1.0 / (1.0 + (own * incoming.iter().product::<f64>()).recip()))
        .collect()
}
