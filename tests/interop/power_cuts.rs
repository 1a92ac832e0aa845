//! Power cuts. The files are on ext4 in a loop-mounted image. A cut kills the writers and copies the
//! image without a sync, so the copy lacks whatever the kernel had not written yet. The test then
//! goes on with that copy. Mounting needs root.

use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use crate::support::load::{self, WRITERS};
use crate::support::*;

/// Runs a program with every sync turned into nothing.
const WITHOUT_SYNCS: &str = "eatmydata";

struct Disk {
    images: Folder,
    mount: Folder,
}

impl Disk {
    fn new() -> Self {
        let disk = Self { images: Folder::empty(), mount: Folder::empty() };
        disk.sh(
            "mkfs.ext4 -q -b 4096 -N 65536 -E lazy_itable_init=0,lazy_journal_init=0 image 512M",
        )
        .mount();
        disk
    }

    fn sh(&self, script: &str) -> &Self {
        let mut shell = Command::new("sh");
        Outcome::of(
            shell.args(["-ec", script, self.mount.arg()]).current_dir(self.images.path()),
            "",
        )
        .ok();
        self
    }

    /// The options stop ext4 from writing by itself. The kernel's own write-back starts only for data
    /// that is half a minute old, and no mount lasts that long before its cut.
    fn mount(&self) {
        self.sh(r#"mount -o loop,commit=3600,noauto_da_alloc,noinit_itable image "$0""#);
    }

    fn cut_power(&self) {
        self.sh(r#"cp --sparse=always image copy; umount "$0"; mv copy image"#).mount();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        drop(Command::new("umount").args(["--lazy", self.mount.arg()]).status());
    }
}

/// `MCPDEPOT_TEST_CUTS` sets the number of cuts for the server. The client gets a quarter as many.
fn cuts() -> u64 {
    std::env::var("MCPDEPOT_TEST_CUTS").map_or(20, |cuts| cuts.parse().unwrap())
}

/// Cuts the power under eight writers, and returns how many pushes were acknowledged and how many
/// of those are lost.
fn push_through_cuts(wrapper: &[&str], cuts: u64) -> (usize, usize) {
    let disk = Disk::new();
    let data = disk.mount.join("data");
    let mut server =
        Server::under(wrapper, User::new(), "", &["--quiet", "--data", data.to_str().unwrap()]);
    disk.sh(r#"sync --file-system "$0""#);
    let (mut random, acknowledged) = (fastrand::Rng::with_seed(9), Mutex::new(Vec::new()));
    for round in 0..cuts {
        let (api, before) = (server.api(), acknowledged.lock().unwrap().len());
        let write = |writer: usize| {
            let seeds = (0..1000).map(|n| (round * 1000 + n) * WRITERS + writer as u64);
            seeds
                .take_while(|seed| load::push(&api, *seed).is_ok())
                .for_each(|seed| acknowledged.lock().unwrap().push(seed));
        };
        std::thread::scope(|scope| {
            scope.spawn(|| at_once(WRITERS as usize, write));
            eventually("a push is acknowledged", || acknowledged.lock().unwrap().len() > before);
            std::thread::sleep(Duration::from_micros(random.u64(..100_000)));
            server.kill();
        });
        disk.cut_power();
        server.restart();
    }
    let (api, acknowledged) = (server.api(), acknowledged.into_inner().unwrap());
    let is_lost = |seed: &&u64| {
        let (image, (repository, tag)) = (load::image(**seed), load::name(**seed));
        api.manifest(&repository, &tag).body != image.bytes().as_bytes()
            || image.blobs.iter().any(|blob| api.blob(&repository, &digest(blob)).body != *blob)
    };
    (acknowledged.len(), acknowledged.iter().filter(is_lost).count())
}

/// Cuts the power after each round of commands, and returns what was lost.
fn use_through_cuts(wrapper: &str, cuts: u64) -> Vec<String> {
    let (server, disk, mut lost) = (Server::start(), Disk::new(), Vec::new());
    let user = server.visitor().with("MCPDEPOT_HOME", disk.mount.join("home").to_str().unwrap());
    let run = |args: &[&str], input: &str| {
        Outcome::of(
            user.program(wrapper).arg(&user.binary).args(args).current_dir(disk.mount.path()),
            input,
        )
    };
    for round in 0..cuts {
        let (name, folder) =
            (format!("acme/c{round}:1.0.0"), Folder::server("[env.KEY]\nsecret = true"));
        folder.write("large", noise(round, 100_000));
        server.admin().publish(&folder, &name);
        let secret = format!("secret {round}");
        let mut commands = [
            (&["pull", &name][..], ""),
            (&["secret", "set", &name, "KEY"], &secret),
            (&["add", &name], ""),
        ];
        // A later command's sync could save what an earlier one left unsynced, so each gets to be last.
        commands.rotate_left(round as usize % 3);
        commands.iter().for_each(|(args, input)| drop(run(args, input).ok()));
        let project = || {
            ["mcpdepot.toml", "mcpdepot.lock"].map(|file| std::fs::read(disk.mount.join(file)).ok())
        };
        let written = project();
        disk.cut_power();

        lost.extend((project() != written).then(|| format!("the lock of {name}")));
        let call = run(&["call", "--offline", &name, "sh", r#"{"run":"echo $KEY"}"#], "");
        lost.extend((call.stdout.trim() != secret).then(|| format!("{name}: {}", call.stderr)));
    }
    lost
}

#[test]
fn every_acknowledged_push_survives() {
    let (acknowledged, lost) = push_through_cuts(&[], cuts());
    println!("{} cuts, {acknowledged} acknowledged pushes, {lost} lost", cuts());
    assert_eq!(lost, 0);
}

#[test]
fn the_cache_the_vault_and_the_lock_survive() {
    assert_eq!(use_through_cuts("env", cuts() / 4), [""; 0]);
}

#[test]
fn without_syncs_these_tests_find_losses() {
    let (acknowledged, lost) = push_through_cuts(&[WITHOUT_SYNCS], 1);
    assert!(lost > 0, "all of {acknowledged} survived");
    assert_eq!(use_through_cuts(WITHOUT_SYNCS, 1).len(), 2);
}
