import java.sql.*;

public class Report {
    public static void main(String[] texts) throws SQLException {
        try (Connection db = DriverManager.getConnection("jdbc:sqlite:shop.db");
             PreparedStatement report = db.prepareStatement(texts[0])) {
            for (int least : new int[] {10, 500}) {
                report.setInt(1, least);
                for (ResultSet rows = report.executeQuery(); rows.next();)
                    System.out.println(rows.getString("country") + " " + rows.getLong("n") + " "
                                       + rows.getMetaData().getTableName(1));
            }
            System.out.println(db.createStatement().executeUpdate(texts[1]));
        }
    }
}
