//! Regression through the command line.

use crate::support::{Folder, rank_counts, relative_error};
use crate::{answer, assert_repeatable, objective_at, shipped, text, with_fixtures};

pub const HOUSES: &str = "[problem]\nkind = 'regression'\ndata = 'houses.csv'\nignore = ['sold', 'grade']\n";
const L2: &str = "regulariser=[{kind='l2',weight=2}]";
const SOLD: &str = "problem.target=sold problem.ignore=['grade','price'] regulariser=[{kind='l2',weight=2}]";

#[test]
fn default_solvers_find_the_peers_optima() {
    let folder = with_fixtures(HOUSES);
    for (name, overrides) in [
        ("ridge", L2),
        ("lasso", "regulariser=[{kind='l1',weight=15}]"),
        ("elastic-net", "regulariser=[{kind='l1',weight=15},{kind='l2',weight=5}]"),
        ("huber", "loss={kind='huber',scale=1}"),
        ("student-t", "loss={kind='student-t',scale=1,degrees=4}"),
        ("logistic", SOLD),
        ("multinomial", &format!("problem.target=grade problem.ignore=['sold','price'] {L2}")),
    ] {
        let (output, expected) = (folder.solve(1, overrides), answer::<Vec<f64>>(name));
        let mut solution = output.solution();
        if name == "multinomial" {
            // Only the differences between intercepts matter, and the peer centres them.
            let mean = solution[12..].iter().sum::<f64>() / 3.0;
            solution[12..].iter_mut().for_each(|intercept| *intercept -= mean);
        }
        assert_eq!(output.text("stop_reason"), "converged", "{name}");
        assert!(relative_error(&solution, &expected) < 3e-4, "{name}: {solution:?}");
        assert!(solution.iter().zip(&expected).all(|(ours, theirs)| (*ours == 0.0) == (*theirs == 0.0)), "{name}");
    }
}

#[test]
fn the_lasso_needs_no_standardised_columns() {
    let folder = Folder::with_job(
        "problem = { kind = 'regression', data = 'a.csv' }\nregulariser = [{ kind = 'l1', weight = 5 }]",
    );
    let features = |i: i32| {
        [
            f64::from(1990 + i % 30),
            2e5 + 3e4 * f64::from(i * i).sin(),
            1e-3 * f64::from(i).cos(),
            40.0 + f64::from(7 * i).sin(),
        ]
    };
    let rows: Vec<_> = (0..500)
        .map(|i| {
            (features(i), 0.5 * features(i)[0] + 1e-4 * features(i)[1] - features(i)[3] + f64::from(i * i * i).sin())
        })
        .collect();
    folder.write("a.csv", rows.iter().map(|([a, b, c, d], y)| format!("{a},{b},{c},{d},{y}\n")).collect::<String>());
    let weights = folder.solve(1, "").solution();
    // At the optimum a feature's correlation with the residuals is the weight of l1, or less where it is dropped.
    let residual = |(row, y): &([f64; 4], f64)| y - weights[4] - (0..4).map(|j| row[j] * weights[j]).sum::<f64>();
    let pull = |j: usize| rows.iter().map(|row| row.0[j] * residual(row)).sum::<f64>();
    assert!([0, 3].iter().all(|&j| (pull(j) - 5.0 * weights[j].signum()).abs() < 0.05), "{weights:?}");
    assert!(weights[2] == 0.0 && pull(2).abs() < 5.0);
}

#[test]
fn stochastic_solvers_find_the_same_optimum() {
    let folder = shipped("regression.toml");
    let small = "problem.generated.rows=2000 problem.generated.features=10 problem.generated.classes=3 loss.kind=multinomial regulariser.0.weight=20";
    let best = folder.solve(1, small).last("objective");
    for solver in ["growing-batch", "saga", "svrg subsets.sampling=importance"] {
        let output = folder.solve(1, &format!("{small} stop.passes=150 solver.gradient={solver}"));
        assert!((output.last("objective") / best - 1.0).abs() < 1e-6, "{solver}");
    }
}

#[test]
fn an_automatic_scale_ignores_outliers() {
    let folder = Folder::with_job("problem = { kind = 'regression', data = 'line.csv' }");
    let row = |i: i32| {
        format!("{i},{}\n", f64::from(3 * i + 1000 + if i % 10 == 9 { 5000 } else { 0 }) + f64::from(i * i).sin())
    };
    folder.write("line.csv", (0..200).map(row).collect::<String>());
    for loss in ["huber", "student-t"] {
        let output = folder.solve(1, &format!("loss.kind={loss}"));
        assert!(relative_error(&output.solution(), &[3.0, 1000.0]) < 1e-3 && output.last("scale") < 3.0, "{loss}");
    }
}

#[test]
fn ranks_threads_and_resumes_agree() {
    let folder = shipped("regression.toml");
    let small = "problem.generated.rows=4000 problem.generated.test_rows=500";
    assert_repeatable(&folder, &format!("{small} regulariser.0.kind=l1 regulariser.0.weight=30"), "test_log_loss");
    assert_repeatable(
        &folder,
        &format!("{small} problem.generated.classes=4 loss.kind=multinomial solver.gradient=growing-batch"),
        "test_log_loss",
    );
    for &ranks in rank_counts(&[3]) {
        // More ranks than rows.
        let folder = with_fixtures(HOUSES);
        let overrides = format!("{L2} problem.rows=:2 problem.test_rows=2:4");
        let alone = folder.solve(1, &overrides).last("test_rmse");
        assert!((folder.solve(ranks, &overrides).last("test_rmse") / alone - 1.0).abs() < 1e-4);
        folder.refuse(
            ranks,
            "run job.toml --restart problem.target=sold problem.ignore=['grade'] loss.kind=huber",
            &["are not numbers"],
        );
    }
}

#[test]
fn the_growing_batch_leads_the_full_gradient_early_and_sgd_late() {
    let folder = shipped("regression-solvers.toml");
    let [full, growing] = ["full", "growing-batch"].map(|gradient| {
        let output = folder.solve(1, &format!("solver.gradient={gradient}"));
        (objective_at(&output, 4.0), output.last("objective"))
    });
    assert!(growing.0 < full.0, "{growing:?} {full:?}");
    for scale in [0.1, 1.0, 10.0] {
        assert!(
            growing.1 < folder.solve(1, &format!("solver.gradient=sgd solver.step_scale={scale}")).last("objective")
        );
    }
}

#[test]
fn apply_gives_the_peers_probabilities_and_the_historys_scores() {
    let folder = with_fixtures(HOUSES);
    let scored = folder.solve(1, &format!("{SOLD} problem.test=houses.csv")).last("test_log_loss");
    let ran = folder.succeed(1, "apply job.result.h5 houses.csv");
    let (predictions, houses) = (text(&folder, "job.predictions.csv"), text(&folder, "houses.csv"));
    assert!(predictions.starts_with("prediction,p(no),p(yes)\n"));
    let shares: Vec<f64> = predictions.split([',', '\n']).filter_map(|cell| cell.parse().ok()).collect();
    let expected: Vec<f64> = answer("logistic-probabilities");
    assert!(relative_error(&shares, &expected) < 1e-4);
    let own =
        houses.lines().skip(1).zip(expected.chunks(2)).map(|(row, shares)| shares[usize::from(row.contains("yes"))]);
    assert!((own.clone().map(|share| -share.ln()).sum::<f64>() / 60.0 - scored).abs() < 1e-4);
    assert_eq!(
        ran.stdout,
        format!("accuracy {:.6}\nlog_loss {scored:.6}\n", own.filter(|&share| share > 0.5).count() as f64 / 60.0)
    );

    // Columns are found by name, and new rows need no target.
    let reversed =
        |row: &str| row.split(',').take(4).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join(";") + "\n";
    folder.write("new.csv", houses.lines().map(reversed).collect::<String>());
    assert_eq!(folder.succeed(1, "apply job.result.h5 new.csv -o again.csv").stdout, "");
    assert_eq!(text(&folder, "again.csv"), predictions);
    folder.refuse(1, "apply job.result.h5 new.csv", &["--overwrite"]);
    folder.refuse(1, "apply job.result.h5 new.csv -o new.csv --overwrite", &["is an input"]);
    folder.write("new.csv", "a,b,c\n1,2,3\n");
    folder.refuse(1, "apply job.result.h5 new.csv", &["no column `d`"]);
    folder.refuse(1, "apply matrices.h5 new.csv", &["not a result"]);
}

#[test]
fn a_categorical_column_gets_a_weight_for_each_value() {
    let folder = Folder::with_job("problem = { kind = 'regression', data = 'a.csv', intercept = false }");
    folder.write("a.csv", "colour,y\nred,1\nblue,10\nred,3\nblue,20\n");
    folder.refuse(1, "run job.toml", &["`colour`", "problem.categorical"]);
    let output = folder.solve(1, "problem.categorical=['colour'] problem.test=a.csv");
    assert!(relative_error(&output.solution(), &[15.0, 2.0]) < 1e-6);
    assert!(
        relative_error(
            &["rmse", "mae", "r2"].map(|name| output.last(&format!("test_{name}"))),
            &[13f64.sqrt(), 3.0, 1.0 - 52.0 / 221.0]
        ) < 1e-6
    );
    folder.write("new.csv", "colour\nred\ngreen\n");
    folder.succeed(1, "apply job.result.h5 new.csv");
    let predicted: Vec<f64> = text(&folder, "job.predictions.csv").lines().flat_map(str::parse).collect();
    assert!(relative_error(&predicted, &[2.0, 0.0]) < 1e-6);
    folder.write("job.toml", folder.succeed(1, "init regression a.csv").stdout);
    assert_eq!(folder.solve(1, "").setting("problem.target").as_str(), Some("y"));
}

#[test]
fn labels_that_look_like_numbers_can_be_classes() {
    let folder = Folder::with_job("problem = { kind = 'regression', data = 'a.csv' }");
    folder.write("a.csv", "x,age\n1,0-17\n2,18-64\n3,0-17\n4,18-64\n");
    folder.refuse(1, "run job.toml", &["`0-17` on line 2"]);
    assert_eq!(folder.solve(1, "problem.categorical=['age']").setting("loss.kind").as_str(), Some("logistic"));
    folder.write("a.csv", "x,y\n1,yes\n2,no\n3,Yes\n");
    assert!(folder.succeed(1, "check job.toml").stderr.contains("`Yes` and `yes` look alike"));
}

#[test]
fn every_vector_level_gives_the_same_fit() {
    let folder = shipped("regression.toml");
    let command =
        "run job.toml --restart stop.passes=5 loss.kind=multinomial problem.generated={rows=999,features=43,classes=7}";
    let solutions: Vec<_> = resolvent::simd::Level::available()
        .iter()
        .map(|level| {
            assert!(folder.command(1, command).env("RESOLVENT_SIMD", level.name()).output().unwrap().status.success());
            folder.open("job.result.h5").solution()
        })
        .collect();
    assert!(solutions.iter().all(|solution| relative_error(solution, &solutions[0]) < 1e-10));
}

#[test]
fn a_users_matrix_is_an_inverse_problem_with_tv_and_simulation() {
    let folder = Folder::with_job(
        "problem = { kind = 'regression', data = 'a.npy', intercept = false }\nsolution.shape = [12, 12]\nsimulate.truth = 'x.npy'",
    );
    let truth: Vec<_> = (0..144).map(|i| f64::from((3..9).contains(&(i / 12)) && (2..7).contains(&(i % 12)))).collect();
    folder.write_array("x.npy", &[12, 12], truth.clone());
    folder.write_array("a.npy", &[70, 144], (0..70 * 144).map(|i| f64::from(i * i).sin()).collect());
    folder.succeed(1, "simulate job.toml");
    let output = folder.solve(1, "problem.data=job.data.h5 regulariser=[{kind='tv',weight=0.1}]");
    assert!(relative_error(&output.solution(), &truth) < 0.02);
    folder.refuse(1, "check job.toml problem.data=job.data.h5 problem.intercept=true", &["problem.intercept = false"]);
}

#[test]
fn bad_settings_are_refused_by_name() {
    let folder = with_fixtures(HOUSES);
    for (overrides, phrase) in [
        ("problem.target=cost", "no column `cost`"),
        ("loss.kind=logistic", "look like measurements"),
        ("problem.target=grade problem.ignore=['sold'] loss.kind=logistic", "use multinomial"),
        ("problem.rows=:50 problem.test_rows=40:", "overlaps"),
        ("problem.rows=:61", "problem.rows"),
        ("problem.block_rows=0", "at least 1"),
        ("problem.labels=[1,2]", "holds 2 labels"),
        ("problem.data=csr.npz problem.ignore=[]", "problem.labels"),
        ("parallel.split=slab", "parallel.split"),
    ] {
        folder.refuse(1, &format!("run job.toml {overrides}"), &[phrase]);
    }
}
