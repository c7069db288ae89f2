//! Random runs are cut after every fact, lose some of what was not synced, and are resumed.

use fastrand::Rng;
use pae_core::Effect;

use super::{
    generate::{for_seeds, steady, wild},
    properties::assert_no_quiet_repeat,
    sim::{Crash, Script, Sim, outline},
};

/// Gives `judge` the run as it ends after a cut at each of its facts.
fn cut_everywhere(seed: u64, script: &Script, facts: usize, judge: impl Fn(&Sim)) {
    let mut dice = Rng::with_seed(seed);
    for fact in 1..=facts {
        let dead = Sim::start(script.clone()).unwrap().die(Crash(fact));
        // Each fact is the last to survive once. Besides, anything back to the last sync may be lost.
        let mut survivors = vec![fact, dice.usize(dead.synced..=fact)];
        survivors.dedup();
        for kept in survivors {
            let mut sim = dead.resume_from(kept, otherwise(&mut dice, script)).unwrap();
            if dice.u8(0..3) == 0 {
                let dead = sim.die(Crash(kept + dice.usize(1..12)));
                let kept = dice.usize(dead.synced..=dead.journal.len());
                sim = dead.resume_from(kept, otherwise(&mut dice, script)).unwrap();
            }
            judge(&sim.finish());
        }
    }
}

/// The same surroundings, with other flags and other timing.
fn otherwise(dice: &mut Rng, script: &Script) -> Script {
    let mut script = script.clone().slots(dice.choice([1, 2, 32]).unwrap());
    script.launch.settings.allow = if dice.bool() { vec!["mail".into()] } else { Vec::new() };
    script.jitter = Some(dice.u64(..));
    script
}

/// What was changed in the world. An idempotent call that is repeated under another key is here twice.
fn effects(sim: &Sim) -> Vec<String> {
    let changes = sim.world.effects.iter().filter(|call| call.effect != Effect::Read);
    let mut effects: Vec<_> = changes.map(|call| format!("{} {}", call.tool, call.params)).collect();
    effects.sort();
    effects
}

/// The person settles each doubt by looking at the world, so even steps in doubt end as in the uncut run.
#[test]
fn a_cut_run_ends_like_the_uncut_one() {
    for_seeds(6, |seed| {
        let whole = Sim::run(steady(seed));
        let expected = (outline(&whole.report()), effects(&whole));
        cut_everywhere(seed, &steady(seed), whole.journal.len(), |sim| {
            let (found, whole) = ((outline(&sim.report()), effects(sim)), &whole);
            assert_eq!(found, expected, "{}\n{}", whole.story(), sim.story());
        });
    });
}

#[test]
fn no_cut_repeats_a_write_whatever_is_proposed() {
    for_seeds(6, |seed| {
        cut_everywhere(seed, &wild(seed), Sim::run(wild(seed)).journal.len(), |sim| {
            assert!(sim.report().status.is_final(), "{}", sim.story());
            assert_no_quiet_repeat(sim);
        });
    });
}
