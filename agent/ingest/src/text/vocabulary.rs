//! The words that say what a name is for. They are hints: a name that has none of them still
//! becomes a curve when the shape of its line, or its coming back, shows it to be a metric.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// Which data a metric was measured on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Split {
    Train,
    Validation,
    Test,
}

impl Split {
    pub fn is_held_out(self) -> bool {
        self != Split::Train
    }

    pub fn prefix(self) -> &'static str {
        match self {
            Split::Train => "",
            Split::Validation => "val/",
            Split::Test => "test/",
        }
    }
}

/// What a loop counts. Of the counters on a line, the latest in this order gives the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unit {
    /// A bare number at the start of a line.
    Index,
    Batch,
    Round,
    Episode,
    Step,
    GlobalStep,
    Epoch,
}

/// What the value after a name is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Unknown,
    Loss,
    /// Any other measure of the model's quality.
    Score,
    LearningRate,
    /// A measure of the run itself: speed, memory, norms.
    Gauge,
    Setting,
    /// A setting if its value is whole, as sizes are; `episode_len_mean: 31.5` is not one.
    Size,
    /// Introduces settings, whatever their names.
    Config,
    /// Names a thing rather than measuring it: a pid, a seed, a line number.
    Label,
    Rank,
    Time,
    Counter(Unit),
    /// `steps`, `num_epochs`: a position on a line of metrics, and a setting elsewhere.
    Tally(Unit),
    /// Holds the name, in a record that has the value in another field.
    NameField,
    ValueField,
    /// Holds a word such as `train` or `eval`.
    PhaseField,
    MessageField,
}

impl Role {
    pub fn is_result(self) -> bool {
        matches!(self, Role::Loss | Role::Score)
    }

    pub fn is_familiar(self) -> bool {
        self.is_result() || matches!(self, Role::LearningRate | Role::Gauge)
    }
}

/// What a word does in a sentence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grammar {
    #[default]
    Noun,
    /// Is never part of a name.
    Filler,
    /// May stand inside a name, but neither starts nor ends one.
    Preposition,
    /// Joins a name to its value, as in `loss is 0.3`.
    Copula,
    /// What follows it on the line is a remark, not a measurement.
    Aside,
    Level,
    /// A unit of measurement.
    Measure,
    /// Only groups other names, as `metrics` does in JSON.
    Container,
    Split,
}

/// All that the lists below say about one lower-case word.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// Its role when it is the whole name.
    pub alone: Role,
    /// The role that it gives to a name that it is part of.
    pub strong: Role,
    /// The same, but only if no part is strong.
    pub weak: Role,
    pub grammar: Grammar,
    pub split: Option<Split>,
    /// May stand beside a counter's word without changing what it counts.
    pub qualifies_counter: bool,
    pub is_memory: bool,
}

const ALONE: &[(Role, &str)] = &[
    (
        Role::Label,
        "line lineno v_num fold run trial job node host device cuda code status eta etc \
        remaining left level levelname logger module file filename func thread process \
        patience python torch finish stalled",
    ),
    (Role::Rank, "rank local_rank global_rank node_rank worker"),
    (Role::Time, "time timestamp ts t date datetime asctime created wall_time walltime time_ms"),
    (Role::NameField, "name metric key tag metric_name"),
    (Role::ValueField, "value metric_value scalar simple_value"),
    (Role::PhaseField, "split phase mode stage event type kind set subset dataset prefix context"),
    (Role::MessageField, "message msg log text"),
];

const STRONG: &[(Role, &str)] = &[
    (Role::Loss, "loss losses nll xent crossentropy elbo"),
    (
        Role::Score,
        "acc accuracy accuracies top prec precision recall f auc auroc aucpr auprc ap ar \
        map miou iou dice ppl perplexity bpc bpb bleu rouge meteor cider chrf wer cer eer err \
        error mae mse rms rmse rmsle mape smape psnr ssim lpips fid kid ndcg mrr hr reward rewards \
        rew return returns score scores kl kld entropy likelihood fitness sensitivity \
        specificity pearson spearman mcc kappa success objective",
    ),
    (Role::LearningRate, "lr lrate"),
    (
        Role::Gauge,
        "norm gnorm time runtime elapsed duration speed throughput mem memory mfu flops \
        tflops fps sps tps wps ips ups cost",
    ),
    (
        Role::Setting,
        "size sizes bsz weight decay momentum beta betas eps epsilon gamma alpha lambda \
        dropout coef coeff coefficient factor scale multiplier threshold thresh tol tolerance \
        interval freq frequency every warmup workers layers heads dim dims channels features \
        params parameters classes gpus nodes devices accumulation accum smoothing prob \
        probability limit timeout stride padding",
    ),
    (Role::Config, "config cfg args hparams hyperparameters settings options machine"),
    (Role::Label, "id pid ppid tid uid port seed version"),
];

const WEAK: &[(Role, &str)] = &[
    (Role::Gauge, "rate grad gradient ratio sec second seconds ms tok tokens"),
    (
        Role::Size,
        "num number n max min len length count width height depth start use save \
        gpu examples samples images batches epochs steps iters iterations",
    ),
];

const COUNTERS: &[(Unit, &str, &str)] = &[
    (Unit::Epoch, "epoch ep epo epch 轮 轮次 周期", "epochs"),
    (Unit::GlobalStep, "gstep timestep", "timesteps"),
    (
        Unit::Step,
        "step iter iteration iterate itr it update upd 步 步数 迭代 迭代次数 训练次数",
        "steps iters iterations updates",
    ),
    (Unit::Episode, "episode 回合", "episodes"),
    (Unit::Round, "round generation tick", "rounds"),
    (Unit::Batch, "batch minibatch 批次", "batches minibatches"),
];

const COUNTER_QUALIFIERS: &str = "global total num n nr no number idx index id count current cur \
    trainer learning optimizer optim opt micro mini env environment boosting";

const MEMORY: &str = "mem memory ram vram allocated reserved cached mb gb mib gib";

const SPLITS: &[(Split, &str)] = &[
    (Split::Train, "train training trn tr learn 训练 训练集"),
    (
        Split::Validation,
        "va val vali valid validation validate validating vld eval evaluation evaluate \
        evaluating dev cv inference 验证 验证集 评估",
    ),
    (Split::Test, "test testing tst 测试 测试集"),
];

const GRAMMAR: &[(Grammar, &str)] = &[
    (
        Grammar::Filler,
        "the an and or but with without from to by as than that this these it's we \
        you are were be been has have had will not got took takes done finished completed \
        complete ended started starting begin beginning reached improved decreased increased \
        dropped achieved new now so far yet then after before during until trainer progress",
    ),
    (Grammar::Preposition, "of in on at for per over"),
    (Grammar::Copula, "is was"),
    (
        Grammar::Aside,
        "saving saved loading loaded restoring restored resuming resumed checkpoint \
        downloading building creating initializing initialized preparing setting using found \
        skipping reducing wandb namespace",
    ),
    (Grammar::Level, "info debug warn warning critical fatal notice trace"),
    (
        Grammar::Measure,
        "s ms us ns sec secs second seconds min mins minutes h hr hours b kb mb gb \
        tb kib mib gib db 秒",
    ),
    (
        Grammar::Container,
        "metrics stats statistics results result summary values data logs scalars \
        payload fields extra metadata record",
    ),
];

/// Chinese is written without spaces, so these are looked for anywhere in a name.
pub const CHINESE_ROLES: &[(Role, &str)] = &[
    (Role::Setting, "大小 数量 种子 参数 权重 样本数"),
    (Role::Loss, "损失"),
    (Role::Score, "准确 精度 精确 正确率 召回 误差 错误率 得分 奖励 困惑度"),
    (Role::LearningRate, "学习率"),
    (Role::Gauge, "耗时 用时 时间 速度 显存"),
];

pub const CHINESE_SPLITS: &[(Split, &str)] =
    &[(Split::Validation, "验证"), (Split::Test, "测试"), (Split::Train, "训练")];

pub fn look_up(word: &str) -> Option<Entry> {
    static ENTRIES: LazyLock<HashMap<&str, Entry>> = LazyLock::new(index);
    ENTRIES.get(word).copied()
}

fn index() -> HashMap<&'static str, Entry> {
    let mut entries = HashMap::new();
    let mut each = |words: &'static str, note: &dyn Fn(&mut Entry)| {
        words.split_whitespace().for_each(|word| note(entries.entry(word).or_default()));
    };
    for &(role, words) in ALONE {
        each(words, &|entry| entry.alone = role);
    }
    for &(role, words) in STRONG {
        each(words, &|entry| entry.strong = role);
    }
    for &(role, words) in WEAK {
        each(words, &|entry| entry.weak = role);
    }
    for &(unit, singular, plural) in COUNTERS {
        each(singular, &|entry| entry.alone = Role::Counter(unit));
        each(plural, &|entry| entry.alone = Role::Tally(unit));
    }
    for &(grammar, words) in GRAMMAR {
        each(words, &|entry| entry.grammar = grammar);
    }
    for &(split, words) in SPLITS {
        each(words, &|entry| (entry.split, entry.grammar) = (Some(split), Grammar::Split));
    }
    each(COUNTER_QUALIFIERS, &|entry| entry.qualifies_counter = true);
    each(MEMORY, &|entry| entry.is_memory = true);
    entries
}
