//! Conditional random fields through the command line.

use crate::support::Folder;
use crate::{answer, assert_repeatable, objective_at, shipped, text, with_fixtures};

const SENTENCES: &str = "regulariser = [{ kind = 'l2', weight = 1 }]
problem = { kind = 'crf', data = 'sentences.txt', templates = ['word[0]', 'word[-1] word[0]', 'tag[1]'] }";

fn last_column(text: &str) -> String {
    text.lines().filter_map(|line| line.split_whitespace().last()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_chain_has_crfsuites_weights_loss_and_tags() {
    let folder = with_fixtures(SENTENCES);
    let output = folder.solve(1, "stop.tolerance=1e-7");
    assert_eq!(output.solution().len(), answer::<usize>("chain-weights"));
    assert!((output.last("objective") - answer::<f64>("chain-loss")).abs() < 2e-6);
    let unlabelled = |line: &str| line.split(' ').take(2).collect::<Vec<_>>().join("\t") + "\r\n";
    folder.write("new.txt", text(&folder, "sentences.txt").lines().map(unlabelled).collect::<String>());
    folder.succeed(1, "apply job.result.h5 new.txt");
    assert_eq!(last_column(&text(&folder, "job.predictions.txt")), answer::<String>("chain-tags"));
    let loss = output.last("objective");
    drop(output);
    assert!(folder.solve(1, "problem.pairs=all").last("objective") < loss - 1.0);
    folder.succeed(1, "check job.toml --derivatives");
}

#[test]
fn chunks_are_counted_whole() {
    let folder =
        Folder::with_job("problem = { kind = 'crf', data = 'a.txt', test = 'b.txt', templates = ['word[0].lower'] }");
    folder.write("a.txt", "b B-NP\ni I-NP\no O\nv B-VP\n\n".repeat(50));
    // Guessed: NP NP VP NP. True: the first NP and the VP, and a shorter second NP and one more.
    folder.write("b.txt", "B I-NP\ni I-NP\nb B-NP\ni B-NP\nv B-VP\n\n-DOCSTART- O\n\nb O\no B-PP\n");
    let output = folder.solve(1, "");
    assert_eq!(
        ["accuracy", "precision", "recall", "f1"].map(|name| output.last(&format!("test_{name}"))),
        [3.0 / 7.0, 2.0 / 4.0, 2.0 / 5.0, 4.0 / 9.0]
    );
}

#[test]
fn templates_name_their_attributes() {
    let folder = Folder::with_job("problem = { kind = 'crf', data = 'a.txt' }");
    folder.write("a.txt", "Éa1 X\nb Y\n");
    let output = folder.solve(1, "problem.templates=['bias','word[-1].shape','word[0].suffix2','word[-1].prefix1']");
    let names = resolvent::formats::h5::texts(&output.0.dataset("model/features").unwrap()).unwrap();
    assert_eq!(names, ["bias=", "word[0].suffix2=a1", "word[-1].shape=Aa0", "word[0].suffix2=b", "word[-1].prefix1=É"]);
    for (overrides, phrase) in [
        ("problem.templates=['tag[0]']", "names no column"),
        ("problem.templates=['word[0].suffix0']", "is not like"),
        ("problem.templates=['word[9]']", "0 attributes"),
        ("problem.chunks=['NP']", "B-NP"),
        ("problem.columns=['a','b']", "2 columns"),
        ("loss.kind=huber", "leave the key out"),
    ] {
        folder.refuse(1, &format!("check job.toml {overrides}"), &[phrase]);
    }
    drop(output);
    folder.write("job.toml", folder.succeed(1, "init crf a.txt").stdout);
    folder.solve(1, "");
}

#[test]
fn ranks_threads_and_resumes_agree() {
    assert_repeatable(&shipped("crf.toml"), "solver.gradient=growing-batch", "test_f1");
    assert_repeatable(&shipped("crf-grid.toml"), "problem.generated={images=4,test_images=2}", "test_error");
}

#[test]
fn the_grid_beats_thresholding_and_the_growing_batch_leads() {
    let folder = shipped("crf-grid.toml");
    let [full, growing, sgd] = ["full", "growing-batch", "sgd"].map(|gradient| {
        let output =
            folder.solve(1, &format!("stop.passes=5 problem.generated.test_images=2 solver.gradient={gradient}"));
        // The normal distribution's tail beyond one standard deviation.
        assert!((output.last("test_threshold_error") - 0.1587).abs() < 0.015);
        (objective_at(&output, 5.0), output.last("test_error"))
    });
    assert!(growing.0 < full.0.min(sgd.0) && growing.1 < 0.05, "{full:?} {growing:?} {sgd:?}");
}

#[test]
fn a_grid_learns_from_files_and_denoises_a_picture() {
    let folder = Folder::with_job("problem = { kind = 'crf', data = 'noisy.npy', labels = 'clean.npy' }");
    let clean: Vec<_> = (0..3 * 40 * 50).map(|i| f64::from((i / 500 + i % 50 / 10) % 2)).collect();
    let noisy: Vec<_> = clean.iter().zip(0..).map(|(value, i)| value + 0.7 * f64::from(i * i).sin()).collect();
    folder.write_array("noisy.npy", &[2, 40, 50], noisy[..4000].to_vec());
    folder.write_array("clean.npy", &[2, 40, 50], clean[..4000].iter().map(|value| 2.0 * value - 1.0).collect());
    folder.write_array("new.npy", &[40, 50], noisy[4000..].to_vec());
    folder.solve(1, "");
    folder.succeed(1, "apply job.result.h5 new.npy");
    let denoised =
        resolvent::formats::open(&folder.path("job.predictions.npy"), None).unwrap().read_all::<f64>().unwrap();
    let mistakes =
        |guess: &[f64]| guess.iter().zip(&clean[4000..]).filter(|(guess, clean)| (*guess - *clean).abs() > 0.5).count();
    assert!(3 * mistakes(&denoised) < mistakes(&noisy[4000..]));
    folder.refuse(1, "check job.toml problem.labels=noisy.npy", &["not binary"]);
    folder.refuse(1, "check job.toml problem.labels=new.npy", &["has shape"]);
}
