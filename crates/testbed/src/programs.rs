//! Downloads the executables that tests run from conda-forge, and unpacks them under `target`.

use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

/// An executable's name prefix, its package, and the package's SHA-256.
const PACKAGES: [(&str, &str, &str); 4] = [
    (
        "helm",
        "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    ),
    (
        "prometheus",
        "prometheus-2.34.0-ha8f183a_0.tar.bz2",
        "8fa3d0b91d722c2e98ce9f74f497f9e5a7134f60cd9454766a84bd887b948954",
    ),
    ("etcd", "etcd-3.4.16-ha8f183a_0.tar.bz2", "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4"),
    (
        "kube-",
        "kubernetes-server-1.34.3-h6950dcc_0.conda",
        "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    ),
];

/// Returns the path of the executable `name` in `KUBEBUILDER_ASSETS`, or else downloads it.
pub fn program(name: &str) -> PathBuf {
    let configured_path = env::var_os("KUBEBUILDER_ASSETS").map(|directory| Path::new(&directory).join(name));
    if let Some(path) = configured_path.filter(|path| path.exists()) {
        return path;
    }
    assert!(
        (env::consts::OS, env::consts::ARCH) == ("linux", "x86_64"),
        "{name} is downloaded only on x86-64 Linux: set KUBEBUILDER_ASSETS to a directory that contains it"
    );
    let &(_, package, sha256) = PACKAGES.iter().find(|(prefix, ..)| name.starts_with(prefix)).unwrap();
    let cache_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/programs");
    fs::create_dir_all(&cache_directory).unwrap();
    let lock = fs::File::create(cache_directory.join("lock")).unwrap();
    lock.lock().unwrap();
    let directory = cache_directory.join(sha256);
    if !directory.exists() {
        install_package(package, sha256, &directory);
    }
    directory.join("bin").join(name)
}

fn install_package(package: &str, sha256: &str, directory: &Path) {
    let temporary_directory = tempfile::tempdir_in(directory.parent().unwrap()).unwrap();
    let channel =
        Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(temporary_directory.path().into()));
    let url = channel.platform_url(Subdir::Linux64).join(package).unwrap();
    let (archive, unpacked) = (temporary_directory.path().join(package), temporary_directory.path().join("unpacked"));
    let client = crate::client::new_client_builder().timeout(Duration::from_secs(900)).build().unwrap();
    let response = client.get(url).send().and_then(|response| response.error_for_status());
    (response.and_then(|mut response| response.copy_to(&mut fs::File::create(&archive).unwrap())))
        .unwrap_or_else(|error| panic!("cannot download {package}; set KUBEBUILDER_ASSETS instead: {error:?}"));
    let actual_sha256 = rattler_package_streaming::fs::extract(&archive, &unpacked).unwrap().sha256;
    let actual_sha256: String = actual_sha256.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(actual_sha256, sha256, "{package} does not match its pinned SHA-256");
    fs::rename(unpacked, directory).unwrap();
}
