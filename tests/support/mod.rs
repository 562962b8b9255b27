//! Running the program as a user does, in a folder of its own.
#![allow(dead_code, reason = "each test binary uses a part of this")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use resolvent::formats::{self, Array, Image, h5};

/// Says that a test is skipped: straight to the stream, because the harness hides what a passing test prints.
pub fn skip(reason: &str) {
    std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: {reason}\n").as_bytes()).unwrap();
}

/// A file under `RESOLVENT_DATA`. Without that, it says that the test is skipped.
pub fn data(relative: &str) -> Option<PathBuf> {
    let path = std::env::var_os("RESOLVENT_DATA").map(|root| Path::new(&root).join(relative));
    if path.is_none() {
        skip(&format!("set RESOLVENT_DATA to test with {relative}"));
    }
    path.map(|path| std::path::absolute(path).unwrap())
}

/// A file of the project, such as `configs/ct.toml`.
pub fn project(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// |a - b| / |b|
pub fn relative_error<A: Copy + Into<f64>, B: Copy + Into<f64>>(a: &[A], b: &[B]) -> f64 {
    assert_eq!(a.len(), b.len());
    let error: f64 = a.iter().zip(b).map(|(&a, &b)| (a.into() - b.into()).powi(2)).sum();
    (error / b.iter().map(|&b| b.into().powi(2)).sum::<f64>()).sqrt()
}

/// The rank counts above 1 that this build can run, of those wanted.
pub fn rank_counts(wanted: &[usize]) -> &[usize] {
    if cfg!(feature = "mpi") { wanted } else { &[] }
}

/// `program` on this many ranks. A hung job is ended, and fails its test.
pub fn launch(program: &Path, ranks: usize) -> Command {
    if ranks == 1 {
        return Command::new(program);
    }
    let mut command = Command::new("mpirun");
    command.args(["-n", &ranks.to_string()]).arg(program).envs([
        ("MPIEXEC_TIMEOUT", "900"),
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "self,vader"),
    ]);
    command
}

/// What a command did.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

/// A working directory, removed unless the test fails.
pub struct Folder {
    path: PathBuf,
    is_kept: bool,
}

impl Default for Folder {
    fn default() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let _ = std::fs::remove_dir_all(&path);
        std::fs::create_dir_all(&path).unwrap();
        Self { path, is_kept: false }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !self.is_kept && !std::thread::panicking() {
            std::fs::remove_dir_all(&self.path).unwrap();
        }
    }
}

impl Folder {
    /// A folder that outlives the program, for work that is worth resuming.
    pub fn kept(name: &str) -> Self {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        std::fs::create_dir_all(&path).unwrap();
        Self { path, is_kept: true }
    }

    /// A new folder that holds this text as `job.toml`.
    pub fn with_job(config: &str) -> Self {
        let folder = Self::default();
        folder.write("job.toml", config);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// Writes a real or complex array, in the format that the name's extension says.
    pub fn write_array(&self, name: &str, shape: &[usize], values: Vec<f64>) {
        let array = Array::from_values(shape, values.len() / shape.iter().product::<usize>(), values).unwrap();
        let image = Image::from(array);
        formats::writer(&self.path(name)).unwrap()(&self.path(name), &image).unwrap();
    }

    pub fn file_names(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.path.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `resolvent` with these arguments, which blanks part.
    pub fn command(&self, ranks: usize, arguments: &str) -> Command {
        self.here(launch(Path::new(env!("CARGO_BIN_EXE_resolvent")), ranks), arguments)
    }

    fn here(&self, mut command: Command, arguments: &str) -> Command {
        // Each mpirun gets a session folder of its own: two that start together race to make a shared one.
        command.args(arguments.split_whitespace()).current_dir(&self.path).env("OMPI_MCA_orte_tmpdir_base", &self.path);
        command
    }

    pub fn run(&self, ranks: usize, arguments: &str) -> Ran {
        Ran::of(&mut self.command(ranks, arguments))
    }

    /// As [`Folder::command`], where each rank's shell does `first` and then becomes `resolvent`.
    pub fn command_after(&self, first: &str, ranks: usize, arguments: &str) -> Command {
        let mut command = launch(Path::new("sh"), ranks);
        command.args(["-c", &format!("{first}; exec \"$0\" \"$@\""), env!("CARGO_BIN_EXE_resolvent")]);
        self.here(command, arguments)
    }

    /// Runs a command that must finish.
    #[track_caller]
    pub fn succeed(&self, ranks: usize, arguments: &str) -> Ran {
        let ran = self.run(ranks, arguments);
        assert_eq!(ran.status, 0, "`{arguments}` on {ranks} ranks:\n{}{}", ran.stdout, ran.stderr);
        ran
    }

    /// Runs `job.toml` afresh with these overrides, and opens the result.
    #[track_caller]
    pub fn solve(&self, ranks: usize, overrides: &str) -> Output {
        self.succeed(ranks, &format!("run job.toml --restart {overrides}"));
        self.open("job.result.h5")
    }

    /// Runs a command that must be refused, in one message that holds all these phrases.
    #[track_caller]
    pub fn refuse(&self, ranks: usize, arguments: &str, phrases: &[&str]) {
        let Ran { status, stderr, .. } = self.run(ranks, arguments);
        assert_eq!((status, stderr.matches("error: ").count()), (2, 1), "`{arguments}`:\n{stderr}");
        for phrase in phrases {
            assert!(stderr.contains(phrase), "`{arguments}` does not mention `{phrase}`:\n{stderr}");
        }
    }

    pub fn open(&self, name: &str) -> Output {
        Output(h5::open(&self.path(name)).unwrap())
    }
}

/// An output file.
pub struct Output(pub hdf5::File);

impl Output {
    pub fn array(&self, name: &str) -> Array {
        h5::array(self.0.dataset(name).unwrap()).unwrap()
    }

    /// A dataset's values; complex ones as pairs.
    pub fn values(&self, name: &str) -> Vec<f64> {
        let array = self.array(name);
        array.read_raw(&array.whole()).unwrap()
    }

    pub fn solution(&self) -> Vec<f64> {
        self.values("solution")
    }

    /// The last row's entry in a column of the history.
    pub fn last(&self, column: &str) -> f64 {
        *self.values(&format!("history/{column}")).last().unwrap()
    }

    pub fn text(&self, attribute: &str) -> String {
        h5::text_attribute(&self.0, attribute).unwrap()
    }

    /// A dotted key of the recorded config.
    pub fn setting(&self, key: &str) -> toml::Value {
        resolvent::config::Config::parse(&self.text("config"), Path::new("recorded"), &[]).unwrap().get(key).unwrap()
    }
}
