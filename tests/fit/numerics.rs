//! Kernels, losses and inference against plain formulas and enumeration.

use rand::RngExt;
use resolvent::field::Datum;
use resolvent::loss::Loss;
use resolvent::loss::logistic::{Logistic, Multinomial, exp_negative};
use resolvent::physics::crf::chain::inference::{Likelihood, forward_backward, viterbi};
use resolvent::physics::crf::grid::belief;
use resolvent::physics::regression::dense::Dense;
use resolvent::physics::regression::matrix::Matrix;
use resolvent::random::generator;

use crate::support::relative_error;

fn uniform(len: usize, reach: f64, seed: u64) -> Vec<f64> {
    let mut random = generator(seed, "test", 0);
    (0..len).map(|_| random.random_range(-reach..reach)).collect()
}

fn datum(observed: &[f64]) -> Datum<'_, f64> {
    Datum { block: 0, components: 1, observed, weights: None, offset: None }
}

#[test]
fn products_match_a_triple_loop_in_every_storage() {
    let (rows, columns) = (23, 45);
    let forms: [fn(f64) -> f64; 3] = [|a| a, |a| if a > 0.8 { a } else { 0.0 }, |a| f64::from(a > 0.8)];
    for (form, outputs) in
        forms.into_iter().flat_map(|form| [1, 2, 3, 4, 10, 12, 13, 29].map(|outputs| (form, outputs)))
    {
        let values: Vec<_> = uniform(rows * columns, 1.0, 1).into_iter().map(form).collect();
        let (weights, pulled) = (uniform(columns * outputs, 1.0, 2), uniform((rows - 4) * outputs, 1.0, 3));
        let (mut forward, mut back) = (vec![0.0; pulled.len()], weights.clone());
        for (entry, a) in values[4 * columns..].iter().enumerate() {
            for k in 0..outputs {
                forward[entry / columns * outputs + k] += a * weights[entry % columns * outputs + k];
                back[entry % columns * outputs + k] += a * pulled[entry / columns * outputs + k];
            }
        }
        let mut dense = Dense::with_room(rows, columns).unwrap();
        dense.push_rows(&values);
        let (matrix, mut scores, mut sums) = (Matrix::from_dense(dense), vec![f64::NAN; pulled.len()], weights.clone());
        matrix.multiply(4..rows, outputs, &weights, &mut scores);
        matrix.add_transposed(4..rows, outputs, &pulled, &mut sums);
        assert!(relative_error(&scores, &forward) < 1e-14 && relative_error(&sums, &back) < 1e-14, "{outputs} outputs");
    }
}

#[test]
fn the_logistic_loss_is_exact_to_rounding() {
    for x in uniform(5000, 17.0, 4).into_iter().map(|root| -root * root) {
        assert!((exp_negative(x) / x.exp() - 1.0).abs() < 1e-15, "{x}");
        let mut score = [x / 10.0];
        let (value, odds) = (Logistic.derive(datum(&[0.0]), &mut score), (x / 10.0).exp());
        assert!(
            (value / odds.ln_1p() - 1.0).abs() < 2e-15 && (score[0] * (1.0 + odds) / odds - 1.0).abs() < 2e-15,
            "{x}"
        );
    }
    let mut scores = [1e6, -1e6, 3.0];
    assert_eq!(Logistic.derive(datum(&[0.0, 1.0, f64::NAN]), &mut scores), 2e6);
    assert_eq!(scores, [1.0, -1.0, 0.0]);
}

#[test]
fn derivatives_and_curvatures_match_differences() {
    let marks = [1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0];
    let observed = [&marks[..], &[0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0]].concat();
    let weights: Vec<_> = uniform(12, 1.0, 5).iter().map(|weight| weight + 1.0).collect();
    let weighted = Datum { weights: Some(&weights), offset: Some(&weights), ..datum(&marks) };
    let chain = Likelihood { labels: 3, lengths: vec![vec![3, 1]] };
    let cases: [(&dyn Loss<f64>, _); 3] =
        [(&Logistic, weighted), (&Multinomial { classes: 3 }, weighted), (&chain, datum(&observed))];
    for (loss, datum) in cases {
        let (at, direction) = (uniform(datum.observed.len(), 2.0, 6), uniform(datum.observed.len(), 1.0, 7));
        let moved = |step: f64| {
            let mut scores: Vec<_> = at.iter().zip(&direction).map(|(at, direction)| at + step * direction).collect();
            (loss.derive(datum, &mut scores), scores)
        };
        let (before, middle, after) = (moved(-1e-5), moved(0.0), moved(1e-5));
        let slope: f64 = middle.1.iter().zip(&direction).map(|(g, v)| g * v).sum();
        assert!(((after.0 - before.0) / 2e-5 - slope).abs() < 1e-8, "{}", loss.traits().name);
        let (mut curved, change) = (direction.clone(), after.1.iter().zip(&before.1).map(|(a, b)| (a - b) / 2e-5));
        loss.curve(datum, &at, &mut curved);
        assert!(relative_error(&curved, &change.collect::<Vec<_>>()) < 1e-8, "{}", loss.traits().name);
    }
}

/// Every way to give `len` places one of `labels` labels.
fn labellings(len: usize, labels: usize) -> impl Iterator<Item = Vec<usize>> {
    (0..labels.pow(len as u32)).map(move |code| (0..len).map(|at| code / labels.pow(at as u32) % labels).collect())
}

#[test]
fn chain_marginals_and_viterbi_agree_with_enumeration() {
    for (seed, (len, labels, reach)) in (0..).zip([(1, 3, 2.0), (7, 2, 2.0), (5, 3, 2.0), (4, 4, 40.0), (4, 6, 2.0)]) {
        let mut block = uniform((len + labels) * labels, reach, seed);
        let places = |path: &[usize]| -> Vec<usize> {
            let links = path.windows(2).map(|pair| (len + pair[0]) * labels + pair[1]);
            path.iter().enumerate().map(|(at, label)| at * labels + label).chain(links).collect()
        };
        let weight = |path: &[usize]| places(path).iter().map(|&place| block[place]).sum::<f64>().exp();
        let (partition, mut expected) =
            (labellings(len, labels).map(|path| weight(&path)).sum::<f64>(), vec![0.0; block.len()]);
        for path in labellings(len, labels) {
            places(&path).iter().for_each(|&place| expected[place] += weight(&path) / partition);
        }
        let best = labellings(len, labels).max_by(|a, b| weight(a).total_cmp(&weight(b))).unwrap();
        assert_eq!(viterbi(&block[..len * labels], &block[len * labels..], labels), best);
        assert!((forward_backward(&mut block, labels, &[len]) - partition.ln()).abs() < 1e-12);
        assert!(relative_error(&block, &expected) < 1e-12);
    }
}

#[test]
fn a_long_sentence_and_huge_scores_stay_finite() {
    let mut block = vec![0.0; 5003 * 3];
    assert!((forward_backward(&mut block, 3, &[5000]) / (5000.0 * 3f64.ln()) - 1.0).abs() < 1e-12);
    let mut block = uniform(503 * 3, 1e5, 8);
    assert!(forward_backward(&mut block, 3, &[500]).is_finite());
    assert!(block[..1500].chunks(3).all(|shares| (shares.iter().sum::<f64>() - 1.0).abs() < 1e-9));
}

#[test]
fn belief_propagation_is_exact_on_a_line_and_close_on_a_grid() {
    for (height, width, strength, tolerance) in [(1, 9, 3.0, 1e-12), (9, 1, 3.0, 1e-12), (3, 4, 0.7, 5e-3)] {
        let (len, field, values) = (height * width, uniform(height * width, 2.0, 9), uniform(height * width, 1.0, 10));
        let coupling = |i: usize, j: usize| strength * (1.0 - 0.5 * (values[i] - values[j]).abs());
        let edges: Vec<_> = (0..len)
            .flat_map(|i| [(i, i + 1), (i, i + width)].into_iter().skip(usize::from((i + 1) % width == 0)))
            .filter(|edge| edge.1 < len)
            .collect();
        let (mut partition, mut on) = (0.0, vec![0.0; len]);
        for state in labellings(len, 2) {
            let spin = |i: usize| 2.0 * state[i] as f64 - 1.0;
            let pairs: f64 = edges.iter().map(|&(i, j)| spin(i) * spin(j) * coupling(i, j)).sum();
            let weight = (((0..len).map(|i| spin(i) * field[i]).sum::<f64>() + pairs) / 2.0).exp();
            partition += weight;
            (0..len).for_each(|i| on[i] += weight * state[i] as f64);
        }
        let exact: Vec<_> = on.iter().map(|weight| weight / partition).collect();
        let error = relative_error(&belief::marginals(&field, width, coupling), &exact);
        assert!(error < tolerance, "{height} x {width}: {error}");
    }
}
