//! Public data sets as jobs, for the tests and the benchmark.

use crate::support::{Folder, data};

/// An l2-regularised fit, with the optimum that peers find.
pub struct Public {
    /// The body of `[problem]` and any further tables. `@` stands for the folder of the data.
    pub config: &'static str,
    pub weight: f64,
    pub optimum: f64,
}

pub const HOUSING: Public = Public {
    config: "kind = 'regression'\ndata = '@/housing_scale'\nrows = ':404'\nintercept = false",
    weight: 404.0 * 0.01,
    optimum: 404.0 * 14.78366234,
};

pub const A9A: Public = Public {
    config: "kind = 'regression'\ndata = '@/a9a'\nintercept = false\n[loss]\nkind = 'logistic'",
    weight: 1.0,
    optimum: 32561.0 * 0.3233795825,
};

pub const MNIST: Public = Public {
    config:
        "kind = 'regression'\ndata = '@/mnist-t10k-images-idx3-ubyte.gz'\nlabels = '@/mnist-t10k-labels-idx1-ubyte.gz'
intercept = false\n[loss]\nkind = 'multinomial'",
    weight: 10.0,
    optimum: 10000.0 * 0.2832129184,
};

pub const CONLL: Public = Public {
    config: "kind = 'crf'\ndata = '@/conll2000-train.txt.gz'\ntest = '@/conll2000-test.txt.gz'\nchunks = ['NP']",
    weight: 2.0,
    optimum: 6851.95,
};

impl Public {
    /// A folder with the job, if the data are there.
    pub fn folder(&self) -> Option<Folder> {
        data("fit").map(|root| self.folder_with(root.to_str().unwrap()))
    }

    pub fn folder_with(&self, root: &str) -> Folder {
        let (problem, weight) = (self.config.replace('@', root), self.weight);
        Folder::with_job(&format!(
            "[problem]\n{problem}\n[[regulariser]]\nkind = 'l2'\nweight = {weight}\n[parallel]\nthreads = 1"
        ))
    }

    /// (f - f*) / f*
    pub fn gap(&self, objective: f64) -> f64 {
        objective / self.optimum - 1.0
    }
}
