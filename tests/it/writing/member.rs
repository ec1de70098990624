//! One new file in a table, as the mount asks for it.

use parquetfs::cache::Budget;
use parquetfs::ingest::{self, Input, Member, Published, Request, WriteOptions};
use parquetfs::report::{Kind, Place, Result};
use parquetfs::schema::{Field, Type};
use parquetfs::store::{Location, RemoteOptions, Surroundings};
use parquetfs::work::Cancel;

use super::{files_in, types};
use crate::harness::Sandbox;

fn add(sandbox: &Sandbox, text: &str, path: &str, cancel: &Cancel) -> Result<Published> {
    let budget = Budget { total: Budget::SMALLEST };
    let surroundings = Surroundings { report: Default::default(), budget, disk: None, excluded: Vec::new() };
    let member = Member {
        neighbours: Vec::new(),
        keys: vec![("day".to_owned(), Some("3".to_owned()))],
        fields: Some(vec![Field { name: "v".to_owned(), ty: Type::signed(16) }]),
    };
    ingest::write(&Request {
        inputs: &[Input::from_path(&sandbox.write("in.csv", text), None)],
        destination: &Location::open(&sandbox.path(path), &RemoteOptions::default(), &surroundings)?,
        member: Some(&member),
        options: &WriteOptions::default(),
        budget,
        cancel,
        progress: &|_| {},
    })
}

#[test]
fn a_member_agrees_with_its_directory_and_replaces_nothing() {
    let (sandbox, running, cancelled) = (Sandbox::new(), Cancel::default(), Cancel::default());
    assert_eq!(add(&sandbox, "day,v\n3,1\n3,2\n", "t/day=3/a.parquet", &running).unwrap().rows(), 2);
    assert_eq!(add(&sandbox, "v\n5\n", "t/day=3/b.parquet", &running).unwrap().rows(), 1);
    assert_eq!(types(&sandbox, "t/day=3/a.parquet"), ["SMALLINT"]);
    let error = add(&sandbox, "day,v\n3,1\n4,2\n", "t/day=3/c.parquet", &running).unwrap_err();
    assert_eq!((error.kind(), error.place(), error.column()), (Kind::Invalid, Some(Place::Line(3)), Some("day")));
    assert_eq!(add(&sandbox, "v\n9\n", "t/day=3/a.parquet", &running).unwrap_err().kind(), Kind::Exists);
    cancelled.cancel();
    assert_eq!(add(&sandbox, "v\n9\n", "t/day=3/d.parquet", &cancelled).unwrap_err().kind(), Kind::Interrupted);
    assert_eq!(files_in(&sandbox, "t"), ["day=3/a.parquet", "day=3/b.parquet"]);
    assert_eq!(sandbox.run(&["cat", "t"]), "v,day\n1,3\n2,3\n5,3\n");
}
